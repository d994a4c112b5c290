# Bias-reduced fits by brglm2, and marginal effects by marginaleffects.
# Run from this folder: Rscript firth.R
suppressMessages({library(brglm2); library(marginaleffects)})
reduced <- function(formula, family, data) {
  model <- glm(formula, family, data, method = "brglmFit", type = "AS_mean", epsilon = 1e-13,
               maxit = 5000, slowit = 0.3)
  list(params = coef(model), bse = sqrt(diag(vcov(model))), deviance = deviance(model))
}
sprays <- transform(InsectSprays, count = count * (spray != "C"))
classes <- brmultinom(factor(race) ~ smoke + I(age / 10), MASS::birthwt, type = "ML", epsilon = 1e-13)

effects <- function(model, ...) {
  found <- avg_slopes(model, eps = 1e-4, ...)
  list(term = found$term, effect = found$estimate, se = found$std.error)
}
births <- transform(MASS::birthwt, race = factor(race))
curved <- glm(low ~ race * lwt + age + I(age^2), binomial(), births, control = list(epsilon = 1e-15))
curved <- update(curved, start = coef(curved))

jsonlite::write_json(list(
  complete = reduced(am ~ wt + qsec + hp, binomial(), mtcars),
  quasi_complete = reduced(am ~ factor(gear) + mpg, binomial(), mtcars),
  probit = reduced(am ~ wt + qsec, binomial("probit"), mtcars),
  cloglog = reduced(vs ~ mpg, binomial("cloglog"), mtcars),
  poisson = reduced(count ~ spray, poisson(), sprays),
  multinomial = list(params = unname(t(coef(classes))), bse = unname(sqrt(diag(vcov(classes))))),
  logit_effects = effects(curved, numderiv = "richardson"),
  linear_effects = effects(lm(bwt ~ race * log(lwt) + poly(age, 3), births), numderiv = list("fdcenter", eps = 1))
), "firth.json", digits = 13, auto_unbox = TRUE)
