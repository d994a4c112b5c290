# Writes nonlinear.json: R's nls on real data. Run from this folder.
library(sandwich)
library(marginaleffects)
cases <- list(
  list("Puromycin", "rate ~ Vm * conc / (K + conc)", list(Vm = 200, K = 0.1)),
  list("Puromycin", "rate ~ (Vm + d * (state == 'treated')) * conc / (K + conc)",
       list(Vm = 160, d = 40, K = 0.05), weights = "rate"),
  list("DNase", "density ~ A / (1 + exp((m - log(conc)) / s))", list(A = 3, m = 0, s = 1), cluster = "Run"),
  list("Loblolly", "height ~ A + (R - A) * exp(-exp(k) * age)", list(A = 100, R = -8, k = -3), cluster = "Seed"),
  list("mtcars", "log(mpg) ~ a + b * wt**p + c * hp", list(a = 4, b = -0.5, p = 1, c = 0), weights = "disp")
)
numeric_only <- function(text) sub("(state == 'treated')", "treated", text, fixed = TRUE)
# With exact derivatives, nls can meet a tolerance that is tight enough to compare with.
fitted_by <- function(text, d, start) {
  formula <- as.formula(numeric_only(text))
  curve <- deriv(formula[[3]], names(start), all.vars(formula[[3]]))
  formula[[3]] <- as.call(lapply(c("curve", all.vars(formula[[3]])), as.name))
  environment(formula) <- environment()
  nls(formula, d, start, nls.control(500, 1e-8, 1e-10), weights = w)
}
prepared <- function(name, weights = NULL) {
  d <- as.data.frame(get(name))
  d$w <- if (is.null(weights)) 1 else 1 / d[[weights]]
  if (name == "Puromycin") d$treated <- as.numeric(d$state == "treated")
  d
}
fits <- lapply(cases, function(case) {
  d <- prepared(case[[1]], case$weights)
  fit <- fitted_by(case[[2]], d, case[[3]])
  table <- unname(coef(summary(fit)))
  loose <- nls(as.formula(numeric_only(case[[2]])), d, as.list(coef(fit)), weights = w)
  # The gradient is already weighted. sandwich has leverages only for linear models.
  tangent <- lm(fit$m$resid() ~ 0 + fit$m$gradient())
  se <- function(v) unname(sqrt(diag(v)))
  errors <- sapply(c("HC1", "HC2", "HC3"), function(type) se(vcovHC(tangent, type)), simplify = FALSE)
  errors$HC0 <- se(if (is.null(case$weights)) sandwich(fit) else sandwich(tangent))
  list(
    data = case[[1]], formula = case[[2]], start = case[[3]], weights = case$weights, cluster = case$cluster,
    params = table[, 1], bse = table[, 2], pvalues = table[, 4], sigma = sigma(fit),
    llf = as.numeric(logLik(fit)), errors = errors,
    clustered = if (!is.null(case$cluster)) se(vcovCL(fit, as.character(d[[case$cluster]]), type = "HC1")),
    profile = if (case[[1]] != "mtcars") unname(confint(profile(loose, delta.t = 0.2)))
  )
})

d <- prepared("Puromycin")
small <- nls(rate ~ Vm * conc / (K + conc), d, list(Vm = 200, K = 0.1), nls.control(tol = 1e-7))
# marginaleffects leaves the coefficients of an nls fit changed, so each call gets its own.
large <- function() nls(rate ~ (Vm + e * treated) * conc / (K + conc), d, list(Vm = 160, e = 40, K = 0.05), nls.control(tol = 1e-7))
bounded <- nls(rate ~ Vm * conc / (K + conc), d, list(Vm = 170, K = 0.05), algorithm = "port", lower = c(0, 0), upper = c(180, 1))
numbers <- function(x) list(effect = x$estimate, sd = x$std.error)
output <- list(
  fits = fits,
  anova = unlist(anova(small, large())[2, 5:6], use.names = FALSE),
  bounded = list(params = unname(coef(bounded)), bse = unname(sqrt(diag(vcov(bounded))))),
  predictions = numbers(predictions(large(), newdata = d[1:5, ])),
  slope = numbers(avg_slopes(large(), variables = "conc", newdata = d, eps = 1e-6, numderiv = "richardson")),
  means = numbers(avg_predictions(large(), by = "treated", newdata = rbind(transform(d, treated = 0), transform(d, treated = 1))))
)
jsonlite::write_json(output, "nonlinear.json", digits = NA, auto_unbox = TRUE, null = "null")
