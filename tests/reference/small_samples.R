# Rscript small_samples.R, with car, clubSandwich and jsonlite.
library(clubSandwich)
d <- read.csv("panel.csv")
cr2 <- function(m, cluster = d$firm) {
  tests <- coef_test(m, "CR2", cluster = cluster, coefs = c("x", "z"))
  joint <- Wald_test(m, constrain_zero(c("x", "z")), "CR2", cluster = cluster, test = "HTZ")
  list(se = tests$SE, df = tests$df, p = tests$p_Satt, joint = c(joint$Fstat, joint$df_denom, joint$p_val))
}
dummies <- y ~ x + z + factor(firm) + factor(year)
numbers <- function(table) list(terms = rownames(table), values = unname(as.matrix(table)))
sums <- list(a = contr.sum, b = contr.sum)
tables <- function(formula, data = d, ...) {
  data$weight <- if (isTRUE(list(...)$weighted)) data$w else 1
  m <- lm(as.formula(formula), data, weights = weight, contrasts = sums)
  found <- list(`1` = numbers(anova(m)), `2` = numbers(suppressMessages(car::Anova(m))))
  if (!anyNA(coef(m))) found$`3` <- numbers(car::Anova(m, type = 3))
  found
}
robust <- lm(y ~ x + a * b, d, contrasts = sums)
delta <- car::deltaMethod(lm(y ~ x + z, d), "exp(x) / z")
jsonlite::write_json(list(
  cr2 = list(
    plain = cr2(lm(y ~ x + z, d)), weighted = cr2(lm(y ~ x + z, d, weights = w)),
    small_clusters = cr2(lm(y ~ x + z + a, d), d$worker),
    effects = cr2(lm(dummies, d)), weighted_effects = cr2(lm(dummies, d, weights = w))
  ),
  anova = list(
    crossed = tables("y ~ x + a * b"), slopes = tables("y ~ x * a + b * z + a:b"),
    three_way = tables("y ~ a * b * x"), curves = tables("y ~ poly(x, 2) * a + b"),
    weighted = tables("y ~ x + a * b", weighted = TRUE),
    empty = tables("y ~ x + a * b", subset(d, !(a == "a1" & b == "b1")))
  ),
  robust = lapply(c(`2` = 2, `3` = 3), function(t) numbers(car::Anova(robust, type = t, white.adjust = "hc3"))),
  delta = c(delta$Estimate, delta$SE)
), "small_samples.json", digits = NA, na = "null")
