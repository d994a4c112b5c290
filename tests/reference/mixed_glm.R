# Rscript mixed_glm.R, with lme4, glmmTMB and jsonlite. It reads mixed.csv.gz, from mixed.R.
suppressMessages({ library(lme4); library(glmmTMB) })
generated <- transform(read.csv("mixed.csv.gz"), event = as.numeric(y > 2), count = round(exp(y / 2.5)))
cbpp$healthy <- cbpp$size - cbpp$incidence
tight <- glmerControl("bobyqa", optCtrl = list(rhoend = 1e-9), tolPwrss = 1e-13)
families <- list(logit = binomial(), probit = binomial("probit"), cloglog = binomial("cloglog"),
                 poisson = poisson(), negative = nbinom2())

# glmmTMB's Laplace approximation has the observed information, as ours does, and lme4's the expected.
case <- function(data, formula, family, nodes = 1) {
  rows <- get(data)
  own <- as.formula(sub("^(\\w+) \\+ (\\w+) ~", "cbind(\\1, \\2) ~", formula))
  if (nodes > 1 || data == "cbpp") {
    fit <- glmer(own, rows, families[[family]], control = tight, nAGQ = nodes)
    table <- coef(summary(fit)); parts <- VarCorr(fit)
  } else {
    fit <- glmmTMB(own, rows, families[[family]])
    table <- coef(summary(fit))$cond; parts <- VarCorr(fit)$cond
  }
  found <- list(
    data = data, formula = formula, family = family, nodes = nodes, names = I(rownames(table)),
    table = unname(table[, 1:2]), variances = I(sort(unname(unlist(lapply(parts, diag))))),
    fitted = unname(head(fitted(fit), 20))
  )
  # Under quadrature, lme4's log-likelihood lacks a constant, unless the response is 0 or 1.
  if (nodes == 1 || startsWith(formula, "event")) found$llf <- c(logLik(fit))
  if (family == "negative") found$alpha <- 1 / sigma(fit)
  if (data == "cbpp" && nodes == 1) {
    found$errors <- as.data.frame(ranef(fit))$condsd
    found$limits <- c(suppressMessages(confint(fit, "theta_")))
  }
  found
}

jsonlite::write_json(list(
  case("cbpp", "incidence + healthy ~ period + (1 | herd)", "logit"),
  case("cbpp", "incidence + healthy ~ period + (1 | herd)", "logit", 25),
  case("generated", "event ~ x + f + (1 | item)", "logit", 25),
  case("generated", "event ~ x + arm + (1 | a)", "probit", 25),
  case("generated", "count ~ x + offset(log(w)) + (0 + z | item)", "poisson", 25),
  case("generated", "event ~ x + f + (1 | a) + (1 | item)", "cloglog"),
  case("generated", "event ~ x + (1 | a/b)", "logit"),
  case("generated", "count ~ x + z + (x | a) + (z || item)", "poisson"),
  case("grouseticks", "TICKS ~ YEAR + cHEIGHT + (1 | BROOD) + (1 | INDEX)", "poisson"),
  case("grouseticks", "TICKS ~ YEAR + cHEIGHT + (1 | BROOD)", "negative"),
  case("grouseticks", "TICKS ~ YEAR + (1 | LOCATION/BROOD)", "negative")
), "mixed_glm.json", digits = 12, auto_unbox = TRUE)
