# Generalised linear models by R's glm, MASS, nnet and sandwich.
# Run from this folder: Rscript glm.R
suppressMessages({library(MASS); library(sandwich)})
tight <- glm.control(epsilon = 1e-15, maxit = 500)

# glm stops on the deviance and keeps the weights of the step before, so it is run on from its end.
fit <- function(formula, family, data, ...) {
  call <- match.call()
  call[[1]] <- quote(glm)
  call$control <- tight
  model <- suppressWarnings(eval(call, parent.frame()))
  for (again in 1:40) {
    call$start <- coef(model)
    model <- suppressWarnings(eval(call, parent.frame()))
  }
  model
}

describe <- function(model) {
  first <- c(1, 7, 20)
  predicted <- predict(model, type = "response", se.fit = TRUE)
  errors <- function(type) sqrt(diag(vcovHC(model, type)))
  list(
    params = coef(model), bse = sqrt(diag(vcov(model))), scale = summary(model)$dispersion,
    deviance = deviance(model), null_deviance = model$null.deviance, df_resid = df.residual(model),
    pearson_chi2 = sum(residuals(model, "pearson")^2), llf = as.numeric(logLik(model)),
    HC0 = errors("HC0"), HC1 = errors("HC1"), HC2 = errors("HC2"), HC3 = errors("HC3"),
    mean = predicted$fit[first], mean_se = predicted$se.fit[first],
    resid_pearson = residuals(model, "pearson")[first],
    resid_deviance = residuals(model, "deviance")[first],
    resid_working = residuals(model, "working")[first]
  )
}

# confint interpolates a spline, so the limits are found here by refitting.
profile_limits <- function(model) {
  x <- model.matrix(model)
  known <- if (is.null(model$offset)) 0 else model$offset
  sapply(c(-1, 1), function(side) sapply(seq_len(ncol(x)), function(j) {
    rise <- function(value) {
      refit <- suppressWarnings(glm.fit(
        x[, -j, drop = FALSE], model$y, model$prior.weights, etastart = model$linear.predictors,
        offset = known + value * x[, j], family = model$family, control = tight
      ))
      (refit$deviance - deviance(model)) / summary(model)$dispersion - qchisq(0.95, 1)
    }
    uniroot(rise, coef(model)[j] + side * c(1, 3.5) * sqrt(vcov(model)[j, j]), tol = 1e-13)$root
  }))
}

birth <- low ~ factor(race) + age + lwt + smoke
groups <- transform(esoph, agegp = as.character(agegp), n = ncases + ncontrols)
claims <- transform(Insurance, Age = as.integer(Age))
models <- list(
  logit = fit(birth, binomial(), birthwt),
  probit = fit(birth, binomial("probit"), birthwt),
  cloglog = fit(birth, binomial("cloglog"), birthwt),
  cauchy = fit(birth, binomial("cauchit"), birthwt),
  risk = fit(low ~ smoke + ht, binomial("log"), birthwt, start = c(-1, 0, 0)),
  no_intercept = fit(low ~ 0 + age + lwt, binomial(), birthwt),
  two_columns = fit(cbind(ncases, ncontrols) ~ agegp, binomial(), groups),
  proportions = fit(ncases / n ~ agegp, binomial(), groups, weights = n),
  exposure = fit(Claims ~ factor(District) + offset(log(Holders)), poisson(), claims),
  quasi = fit(breaks ~ wool + tension, quasipoisson(), transform(warpbreaks, tension = as.character(tension))),
  poisson_sqrt = fit(stations ~ mag + depth, poisson("sqrt"), quakes),
  poisson_identity = fit(stations ~ mag, poisson("identity"), quakes, start = c(1, 7)),
  negative_binomial = fit(Days ~ Eth + Age, negative.binomial(2), quine),
  gaussian = fit(Volume ~ Girth + Height, gaussian(), trees, weights = 1 / Girth),
  gaussian_log = fit(Volume ~ Girth + Height, gaussian("log"), trees),
  gamma = fit(Volume ~ Girth + Height, Gamma(), trees),
  gamma_log = fit(Volume ~ Girth + Height, Gamma("log"), trees, weights = Height),
  gamma_identity = fit(Volume ~ Girth + Height, Gamma("identity"), trees),
  inverse_gaussian = fit(mpg ~ wt + hp, inverse.gaussian(), mtcars),
  inverse_gaussian_log = fit(mpg ~ wt + hp, inverse.gaussian("log"), mtcars)
)

estimated <- glm.nb(Days ~ Eth + Age, quine, control = glm.control(1e-13, 200))
crossed <- fit(low ~ lwt + factor(race) * smoke, binomial(), birthwt)
summed <- fit(low ~ lwt + race * smoke, binomial(), transform(birthwt, race = C(factor(race), sum)))
classes <- nnet::multinom(
  race ~ smoke + I(age / 10), birthwt, reltol = 1e-16, maxit = 1000, Hess = TRUE, trace = FALSE
)
plain <- function(table) unname(as.matrix(table))

jsonlite::write_json(list(
  models = lapply(models, describe),
  profiles = lapply(models[c("logit", "probit", "exposure", "gamma_log")], profile_limits),
  clustered = sqrt(diag(vcovCL(models$logit, birthwt$age, type = "HC1"))),
  estimated = list(
    params = coef(estimated), bse = sqrt(diag(vcov(estimated))), theta = estimated$theta,
    theta_se = attr(theta.ml(quine$Days, fitted(estimated), limit = 100, eps = 1e-12), "SE"), aic = AIC(estimated)
  ),
  sequential = plain(anova(crossed, test = "Chisq"))[-1, ],
  sequential_f = plain(anova(models$gamma, test = "F"))[-1, ],
  marginal = plain(drop1(summed, ~., test = "Chisq"))[-1, c(1, 4, 5)],
  multinomial = list(
    params = plain(t(coef(classes))), bse = plain(t(summary(classes)$standard.errors)),
    deviance = deviance(classes), aic = AIC(classes), mean = plain(fitted(classes)[1:3, ])
  )
), "glm.json", digits = 13, auto_unbox = TRUE, na = "null")
