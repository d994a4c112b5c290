# Rscript instruments.R, with ivreg, fixest 0.13 or later, sandwich and jsonlite.
# card.csv.gz has columns of Card's (1995) schooling data, from the wooldridge package.
library(ivreg); library(fixest); library(sandwich)
setFixest_notes(FALSE)
d <- read.csv("card.csv.gz")

by_ivreg <- function(exogenous, endogenous, instruments, w = NULL) {
  d$w <- if (is.null(w)) 1 else w
  f <- as.formula(paste("lwage ~", exogenous, "+", endogenous, "|", exogenous, "+", instruments))
  m <- ivreg(f, data = d, weights = w)
  errors <- function(v) as.list(sqrt(diag(v)))
  tests <- function(v) unname(summary(m, vcov. = v, diagnostics = TRUE)$diagnostics[, 3:4])
  list(
    formula = paste("lwage ~", exogenous, "|", endogenous, "~", instruments), weighted = any(d$w != 1),
    params = as.list(coef(m)), rsquared = summary(m)$r.squared, fvalue = summary(m)$waldtest[1],
    errors = c(
      list(nonrobust = errors(vcov(m)), cluster = errors(vcovCL(m, d$region, type = "HC1"))),
      list(HAC = errors(NeweyWest(m, lag = 3, prewhite = FALSE))),
      sapply(c("HC0", "HC1", "HC2", "HC3"), function(k) errors(vcovHC(m, type = k)), simplify = FALSE),
      if (all(d$w == 1)) list(CR2 = errors(suppressWarnings(cr2(m))))
    ),
    tests = list(nonrobust = tests(NULL), HC1 = tests(function(x) vcovHC(x, type = "HC1")))
  )
}
# Bell and McCaffrey's, on the projected columns, as clubSandwich defines it for ivreg.
cr2 <- function(m) {
  x <- model.matrix(m, component = "projected"); bread <- solve(crossprod(x))
  sums <- sapply(split(seq_len(nrow(d)), d$region), function(i) {
    e <- eigen(diag(length(i)) - x[i, ] %*% bread %*% t(x[i, ]), symmetric = TRUE)
    crossprod(x[i, ], e$vectors %*% (crossprod(e$vectors, residuals(m)[i]) / sqrt(e$values)))
  })
  bread %*% tcrossprod(sums) %*% bread
}
by_fixest <- function(formula, weights = NULL) {
  m <- feols(as.formula(formula), d, weights = weights, fixef.tol = 1e-11)
  named <- function(v) as.list(setNames(v, sub("^fit_", "", names(v))))
  list(
    formula = formula, weighted = !is.null(weights), params = named(coef(m)),
    nonrobust = named(se(m, vcov = "iid")), HC1 = named(se(m, vcov = "hetero")),
    cluster = named(se(m, vcov = ~region)), fitted = head(d$lwage - resid(m), 5),
    first_stage = as.list(se(m$iv_first_stage$educ, vcov = ~region))
  )
}
controls <- "exper + expersq + black + south + smsa"
jsonlite::write_json(list(
  ivreg = list(
    exact = by_ivreg(controls, "educ", "nearc4"),
    over = by_ivreg(controls, "educ", "nearc4 + nearc2"),
    weighted = by_ivreg(controls, "educ", "nearc4 + nearc2", d$weight),
    # Schooling and experience add up to age less six, so their first stages' residuals cancel.
    three = by_ivreg("black + south + smsa", "educ + exper + expersq", "nearc4 + nearc2 + age + agesq")
  ),
  fixest = list(
    plain = by_fixest("lwage ~ black + smsa | region + exper | educ ~ nearc4 + nearc2"),
    weighted = by_fixest("lwage ~ black + smsa | region + age | educ ~ nearc4 + nearc2", ~weight),
    alone = by_fixest("lwage ~ 1 | region | educ + expersq ~ nearc4 + age + agesq")
  )
), "instruments.json", digits = NA, auto_unbox = TRUE, na = "null")
