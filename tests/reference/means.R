# Rscript means.R, with emmeans, marginaleffects, mvtnorm, nnet, sandwich and jsonlite.
suppressMessages({ library(emmeans); library(marginaleffects); library(splines) })
options(marginaleffects_numDeriv = list(method = "Richardson"), marginaleffects_safe = FALSE)
d <- transform(read.csv("panel.csv"), event = as.numeric(y > 0.5), count = round(w * exp(y / 4)))
tight <- glm.control(1e-14, 100)
linear <- lm(y ~ x * a + a * b + log(z), d)
logit <- glm(event ~ x * a + b + z, binomial, d, control = tight)
rates <- glm(count ~ x + a + b + offset(log(w)), poisson, d, control = tight)
curved <- glm(event ~ ns(x, 3) + a, binomial, d, control = tight)
classes <- nnet::multinom(b ~ x + a, d, reltol = 1e-16, maxit = 1000, trace = FALSE)
clustered <- sandwich::vcovCL(linear, ~firm, type = "HC1")

# The estimate, its standard error, its interval and its p-value.
emm <- function(grid, ...) {
  s <- as.data.frame(summary(grid, infer = TRUE, ...))
  at <- match("SE", names(s))
  unname(as.matrix(cbind(s[at + c(-1, 0, 2, 3)], s$p.value)))
}
avg <- function(found) unname(as.matrix(as.data.frame(found)[c("estimate", "std.error")]))
pairs_of <- function(grid, ...) emm(contrast(grid, "revpairwise"), ...)

# P(max |T| > t), by Genz's integration to six digits.
exact <- function(grid) {
  s <- summary(grid); correlation <- cov2cor(vcov(grid)); df <- s$df[1]
  sapply(abs(s$estimate / s$SE), function(t) 1 - mvtnorm::pmvt(
    rep(-t, nrow(s)), rep(t, nrow(s)), df = df, corr = correlation,
    algorithm = mvtnorm::GenzBretz(2e7, 1e-6)
  ))
}
set.seed(1)
by_b <- emmeans(linear, "b"); by_a <- emmeans(logit, "a", type = "response")
at <- c(-3, 0, 1.5, 9)
jsonlite::write_json(list(
  balanced = list(
    linear = emm(by_b), pairs = pairs_of(by_b),
    holm = pairs_of(by_b, adjust = "holm"), sidak = pairs_of(by_b, adjust = "sidak"),
    dunnett = exact(contrast(by_b, "trt.vs.ctrl")), consecutive = exact(contrast(by_b, "consec")),
    weights = emm(contrast(by_b, list(trend = c(-3, -1, 1, 3)))),
    within = pairs_of(emmeans(linear, ~ a | b, at = list(x = 2))),
    slanted = pairs_of(emmeans(linear, "a")),
    clustered = emm(emmeans(linear, "a", vcov. = clustered)),
    logit = emm(by_a), odds = pairs_of(by_a), risks = pairs_of(regrid(by_a)),
    ratios = pairs_of(regrid(by_a, "log"), type = "response"),
    rates = emm(emmeans(rates, "a", type = "response")),
    spline = pairs_of(emmeans(curved, "x", at = list(x = c(0, 2)), type = "response"))
  ),
  data = list(
    linear = avg(avg_predictions(linear, variables = "a", vcov = clustered)),
    logit = avg(avg_predictions(logit, variables = "a", type = "response")),
    link = avg(avg_predictions(logit, variables = "a", type = "link")),
    groups = avg(avg_predictions(logit, by = "year", type = "response")),
    within = avg(avg_predictions(logit, variables = "a", by = c("b", "a"), type = "response")),
    numbers = avg(avg_predictions(logit, variables = list(x = c(0, 2)), type = "response")),
    overall = avg(avg_predictions(logit, type = "response")),
    differences = avg(avg_comparisons(logit, variables = "a")),
    ratios = avg(avg_comparisons(logit, variables = "a", comparison = "lnratioavg")),
    odds = avg(avg_comparisons(logit, variables = "a", comparison = "lnoravg")),
    rates = avg(avg_predictions(rates, variables = "a", type = "response")),
    classes = avg(avg_predictions(classes, variables = "a")),
    slopes = avg(avg_slopes(logit, variables = "x", by = "a", eps = 1e-4))
  ),
  ns = list(
    at = at, coefficients = unname(coef(curved)),
    df1 = unname(predict(ns(d$x, 1), at)[, , drop = FALSE]),
    df2 = unname(predict(ns(d$x, 2), at)[, ]), df5 = unname(predict(ns(d$x, 5), at)[, ]),
    knots = unname(predict(ns(d$x, knots = c(0, 2), intercept = TRUE, Boundary.knots = c(-1, 3)), at)[, ])
  )
), "means.json", digits = NA, na = "null")
