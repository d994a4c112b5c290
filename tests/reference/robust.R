# Writes robust.json: MASS's rlm and robustbase's lmrob on real data. Run from this folder.
library(MASS)
library(robustbase)
cases <- list(
  list("datasets", "stackloss", "stack.loss ~ ."),
  list("MASS", "hills", "time ~ dist + climb", "dist"),
  list("robustbase", "hbk", "Y ~ X1 + X2 + X3"),
  list("robustbase", "starsCYG", "log.light ~ log.Te"),
  list("robustbase", "coleman", "Y ~ ."),
  list("MASS", "Boston", "medv ~ lstat + rm + crim + chas")
)
numbers <- function(fit, scale, weights) {
  table <- unname(coef(summary(fit)))
  list(params = table[, 1], bse = table[, 2], scale = scale, weights = unname(head(weights, 20)))
}
output <- lapply(cases, function(case) {
  data(list = case[[2]], package = case[[1]], envir = environment())
  d <- get(case[[2]])
  weights <- if (length(case) > 3) case[[4]]
  w <- if (is.null(weights)) rep(1, nrow(d)) else 1 / d[[weights]]
  formula <- as.formula(case[[3]])
  m <- function(...) {
    fit <- rlm(formula, d, weights = w, acc = 1e-13, maxit = 5000, ...)
    numbers(fit, fit$s, fit$w)
  }
  set.seed(1)
  control <- lmrob.control(
    nResample = 5000, best.r.s = 20, refine.tol = 1e-12, rel.tol = 1e-12, scale.tol = 1e-14,
    k.max = 5000, max.it = 5000
  )
  mm <- lmrob(formula, d, weights = w, control = control)
  list(
    package = case[[1]], item = case[[2]], formula = case[[3]], weights = weights,
    huber = m(), biweight = m(psi = psi.bisquare), hampel = m(psi = psi.hampel),
    proposal = m(scale.est = "Huber"), mm = numbers(mm, mm$scale, mm$rweights)
  )
})
jsonlite::write_json(output, "robust.json", digits = 12, auto_unbox = TRUE, null = "null")
