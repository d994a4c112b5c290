# Writes least_squares.json: lm on real data. Run from this folder, with carData and MASS installed.
cases <- list(
  list("datasets", "mtcars", "mpg ~ wt * hp + factor(cyl)", "mpg ~ wt * hp + C(cyl)"),
  list("datasets", "airquality", "log(Ozone) ~ Solar.R + Wind + I(Temp^2)",
       "log(Ozone) ~ Q('Solar.R') + Wind + I(Temp**2)"),
  list("datasets", "cars", "dist ~ 0 + speed + I(speed^2)", "dist ~ 0 + speed + I(speed**2)"),
  list("datasets", "ToothGrowth", "len ~ supp / dose", "len ~ supp / dose"),
  list("datasets", "longley", "Employed ~ GNP + Unemployed + Population + Year",
       "Employed ~ GNP + Unemployed + Population + Year"),
  list("carData", "Prestige", "prestige ~ type * education + log(income)",
       "prestige ~ type * education + log(income)", "income"),
  list("MASS", "Boston", "medv ~ .", "medv ~ ."),
  list("MASS", "Insurance", "Claims ~ factor(District) + offset(Holders / 10)",
       "Claims ~ C(District) + offset(Holders / 10)", "Holders")
)
output <- lapply(cases, function(case) {
  data(list = case[[2]], package = case[[1]], envir = environment())
  d <- get(case[[2]])
  weights <- if (length(case) > 4) case[[5]]
  w <- if (is.null(weights)) rep(1, nrow(d)) else d[[weights]]
  fit <- lm(as.formula(case[[3]]), d, weights = w)
  s <- summary(fit)
  by_estimate <- order(coef(fit))
  new <- predict(fit, d[1:4, ], interval = "prediction", weights = w[1:4], level = 0.9, se.fit = TRUE)
  list(
    package = case[[1]], item = case[[2]], formula = case[[4]], weights = weights,
    table = unname(cbind(coef(s), confint(fit))[by_estimate, ]),
    statistics = list(
      nobs = nobs(fit), df_resid = df.residual(fit), scale = s$sigma^2, llf = c(logLik(fit)),
      rsquared = s$r.squared, rsquared_adj = s$adj.r.squared, fvalue = s$fstatistic[[1]],
      aic = AIC(fit) - 2, bic = BIC(fit) - log(nobs(fit))
    ),
    prediction = unname(cbind(new$fit, new$se.fit))
  )
})
jsonlite::write_json(output, "least_squares.json", digits = I(16), auto_unbox = TRUE, null = "null")
