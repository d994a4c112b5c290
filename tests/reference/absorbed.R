# Rscript absorbed.R, with fixest 0.13 or later (which leaves out singletons) and jsonlite.
library(fixest)
setFixest_notes(FALSE)
d <- read.csv("panel.csv")
all_of <- function(effects, weights = NULL) {
  m <- feols(as.formula(paste("y ~ x + z |", effects)), d, weights = weights, fixef.tol = 1e-11, fixef.iter = 1e5)
  # The exact count of parameters allows for disconnected groups, but not for nesting in clusters.
  exact <- function(kind) se(m, vcov = kind, ssc = ssc(K.exact = TRUE))
  errors <- function(kind) se(m, vcov = kind, ssc = ssc(G.df = "conventional"))
  list(
    params = coef(m), within = unname(r2(m, "wr2")), singletons = nrow(d) - nobs(m),
    iid = exact("iid"), HC1 = exact("hetero"), firm = errors(~firm), worker = errors(~worker),
    two_way = errors(~ firm + year), p_firm = pvalue(m, vcov = ~firm)
  )
}
effects <- c("firm", "firm + year", "worker", "worker + firm", "firm^year", "firm + year + b")
jsonlite::write_json(list(
  plain = sapply(effects, all_of, simplify = FALSE),
  weighted = sapply(effects, all_of, weights = ~w, simplify = FALSE)
), "absorbed.json", digits = NA)
