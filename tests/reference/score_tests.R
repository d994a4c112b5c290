# Rao's score tests, and least squares with a known variance. Writes score_tests.json.
set.seed(4)
n <- 120
d <- data.frame(x = round(rnorm(n), 3), a = round(runif(n), 3), w = sample(1:4, n, TRUE))
d$b <- round(0.5 * d$x + rnorm(n), 3)
d$g <- rep(1:8, each = 15)
eta <- 0.5 * d$x + 0.2 * d$b
d$count <- rnbinom(n, size = 3, mu = exp(0.7 + eta))
d$k <- rbinom(n, d$w, plogis(eta))
d$amount <- round(rgamma(n, 4, 4 / exp(eta)), 4)
d$choice <- max.col(cbind(0, eta, -eta) - log(-log(matrix(runif(3 * n), n))))

tight <- glm.control(1e-14, 100)
rao <- function(formula, family, ...) {
  small <- eval(substitute(glm(formula, family, d, control = tight, ...)))
  large <- update(small, . ~ . + a + b)
  anova(small, large, test = "Rao")$Rao[2] / summary(small)$dispersion
}

# A multinomial logit is a Poisson model with an effect for each row.
long <- merge(cbind(d, id = factor(1:n)), data.frame(class = factor(1:3)))
long$y <- as.numeric(long$choice == long$class)
long$other <- outer(long$class, 2:3, "==") * 1
small <- glm(y ~ id + other + other:x, poisson, long, control = tight)
multinomial <- anova(small, update(small, . ~ . + other:a + other:b), test = "Rao")$Rao[2]

nb <- MASS::glm.nb(count ~ x, d, control = tight)
loglik <- function(p) {
  sum(dnbinom(d$count, 1 / p[5], mu = exp(p[1] + p[2] * d$x + p[3] * d$a + p[4] * d$b), log = TRUE))
}
at <- c(coef(nb), 0, 0, 1 / nb$theta)
score <- numDeriv::grad(loglik, at)

# Wooldridge's robust test: n less the residual sum of squares of ones on the efficient scores.
small <- glm(count ~ x, poisson, d, control = tight)
efficient <- resid(lm(cbind(a, b) ~ x, d, weights = fitted(small))) * (d$count - fitted(small))
by_group <- rowsum(efficient, d$g)

line <- lm(amount ~ x, d, weights = w)
curve <- nls(amount ~ p * exp(q * x), d, list(p = 1, q = 0.5), weights = w, control = list(tol = 1e-8))

jsonlite::write_json(list(
  data = as.list(d),
  poisson = rao(count ~ x, poisson, offset = log(w)),
  logit = rao(cbind(k, w - k) ~ x, binomial),
  probit = rao(cbind(k, w - k) ~ x, binomial("probit")),
  gamma = rao(amount ~ x, Gamma("log"), weights = w),
  absorbed = rao(count ~ x + factor(g), poisson),
  multinomial = multinomial,
  negative_binomial = sum(score * solve(-numDeriv::hessian(loglik, at, method.args = list(eps = 0.05)), score)),
  robust = n - deviance(lm(rep(1, n) ~ 0 + efficient)),
  clustered = 8 - deviance(lm(rep(1, 8) ~ 0 + by_group)),
  line = summary(line)$cov.unscaled,
  curve = summary(curve)$cov.unscaled
), "score_tests.json", digits = NA, auto_unbox = TRUE)
