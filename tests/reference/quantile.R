# Writes quantile.json: quantreg's fits and errors. Run from this folder.
library(quantreg)
cases <- list(
  list("quantreg", "engel", "foodexp ~ income", c(0.1, 0.25, 0.5, 0.75, 0.9)),
  list("quantreg", "engel", "log(foodexp) ~ log(income)", c(0.05, 0.6), "income"),
  list("MASS", "Boston", "medv ~ lstat + rm + crim + nox + dis + chas", c(0.2, 0.5, 0.93)),
  list("MASS", "cats", "Hwt ~ 0 + Bwt", c(0.3, 0.7)),
  list("MASS", "birthwt", "bwt ~ lwt + age + smoke", c(0.31, 0.52), "lwt")
)
output <- lapply(cases, function(case) {
  data(list = case[[2]], package = case[[1]], envir = environment())
  d <- get(case[[2]])
  weights <- if (length(case) > 4) case[[5]]
  d$w <- if (is.null(weights)) rep(1, nrow(d)) else d[[weights]] / 100
  formula <- as.formula(case[[3]])
  fits <- lapply(case[[4]], function(q) rq(formula, q, d, weights = w))
  each <- lapply(fits, function(fit) {
    errors <- function(...) I(unname(coef(summary(fit, ...))[, 2]))
    null <- rq(update(formula, . ~ 1), fit$tau, d, weights = w)
    loss <- function(fit) sum(d$w * resid(fit) * (fit$tau - (resid(fit) < 0)))
    list(
      q = fit$tau, params = I(unname(coef(fit))), loss = loss(fit),
      prsquared = 1 - loss(fit) / loss(null), nid = errors(se = "nid"),
      kernel = errors(se = "ker"), iid = errors(se = "iid"),
      bofinger = errors(se = "nid", hs = FALSE)
    )
  })
  slopes <- if (!grepl("0 +", case[[3]], fixed = TRUE)) {
    list(
      joint = as.list(do.call(anova, fits)$table),
      first = as.list(do.call(anova, c(fits, joint = FALSE))$table[1, ])
    )
  }
  list(
    package = case[[1]], item = case[[2]], formula = case[[3]], weights = weights, fits = each,
    slopes = slopes
  )
})
jsonlite::write_json(output, "quantile.json", digits = NA, auto_unbox = TRUE, null = "null")
