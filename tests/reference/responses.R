# Ordered, count and matched responses by R's ordinal, MASS, pscl, survival, mgcv and sandwich.
# Run from this folder: Rscript responses.R
suppressMessages({library(MASS); library(ordinal); library(pscl); library(survival); library(sandwich)})
set.seed(1)
n <- 300
d <- data.frame(x = round(rnorm(n), 2), z = round(runif(n), 2), g = sample(c("a", "b", "c"), n, TRUE),
                w = sample(1:4, n, TRUE), t = sample(1:3, n, TRUE), firm = sample(1:25, n, TRUE),
                set = sort(sample(1:45, n, TRUE)))
signal <- 0.6 * d$x - 0.8 * d$z + 0.5 * (d$g == "b")
d$rating <- findInterval(signal + rlogis(n), c(-1.5, -0.3, 1))
d$visits <- rnbinom(n, 2, mu = d$t * exp(1 + signal))
d$catch <- rnbinom(n, 3, mu = d$t * exp(1.2 + signal)) * (runif(n) > plogis(-1.2 + 1.5 * d$z))
d$case <- as.integer(signal + rnorm(45)[d$set] + rlogis(n) > 0.3)
d$cost <- round(sapply(rpois(n, exp(signal)), function(k) sum(rgamma(k, 2))), 3)
first <- c(1, 7, 20)
describe <- function(model, order = seq_along(coef(model)), ...) list(
  params = coef(model)[order], bse = sqrt(diag(vcov(model)))[order], llf = as.numeric(logLik(model)), ...)
out <- list(data = d)

d$ordered <- factor(d$rating, ordered = TRUE)
for (link in c("logit", "probit", "cloglog", "loglog")) {
  model <- clm(ordered ~ g + x + z + offset(t / 9), data = d, weights = w, link = link, gradTol = 1e-10)
  out[[link]] <- describe(model, c(4:7, 1:3))
}
model <- clm(ordered ~ g + x + z, data = d, gradTol = 1e-10)
predicted <- predict(model, d[first, c("g", "x", "z")], se.fit = TRUE, interval = TRUE)
out$ordinal <- list(
  prob = predicted$fit, prob_se = predicted$se.fit, prob_lower = predicted$lwr,
  profile = confint(profile(model, step.warn = 0, nsteps = 60, max.steps = 200)), drop = drop1(model, test = "Chisq")$LRT[-1],
  parallel = 2 * (clm(ordered ~ 1, nominal = ~ g + x + z, data = d)$logLik - model$logLik),
  HC0 = sqrt(diag(sandwich(polr(ordered ~ g + x + z, d, Hess = TRUE, control = list(reltol = 1e-15))))))

model <- glm.nb(visits ~ g + x + z + offset(log(t)), d, weights = w, control = glm.control(1e-14, 100))
out$negative_binomial <- list(params = c(coef(model), 1 / model$theta), llf = model$twologlik / 2)

# Rows are repeated, as zeroinfl stops short of the maximum for a weighted negative binomial.
for (kind in c("zeroinfl", "hurdle")) for (dist in c("poisson", "negbin")) {
  fit <- function(formula) get(kind)(formula, rbind(d, d[rep(1:n, d$w - 1), ]), dist = dist, reltol = 1e-15)
  model <- suppressWarnings(fit(catch ~ g + x + offset(log(t)) | x + z))
  out[[paste(kind, dist)]] <- describe(
    model, alpha = if (dist == "negbin") 1 / model$theta else 0,
    mean = predict(model)[first], prob = predict(model, type = "prob")[first, 1:4],
    pearson = residuals(model, "pearson")[first],
    without_x = as.numeric(logLik(suppressWarnings(fit(catch ~ g + offset(log(t)) | z)))))
}

model <- clogit(case ~ g + x + z + offset(t / 9) + strata(set), d, eps = 1e-13, toler.chol = 1e-14)
out$clogit <- describe(model, llnull = model$loglik[1])
d$first <- as.integer(ave(signal + rlogis(n), d$set, FUN = function(u) u == max(u)))
out$data$first <- d$first
out$clogit_robust <- describe(clogit(first ~ x + z + strata(set), d, cluster = set, method = "breslow"))

model <- glm(cost ~ g + x + z, mgcv::Tweedie(1.4), d, weights = w, control = glm.control(1e-15, 200))
scale <- summary(model)$dispersion
density <- mapply(function(y, mu, w) mgcv::ldTweedie(y, mu, 1.4, scale / w)[1], d$cost, fitted(model), d$w)
out$tweedie <- list(params = coef(model), bse = sqrt(diag(vcov(model))), scale = scale,
                    deviance = deviance(model), llf = sum(density))
writeLines(jsonlite::toJSON(out, digits = 12, auto_unbox = TRUE, dataframe = "columns"), "responses.json")
