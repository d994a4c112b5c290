# Rscript mixed.R, with lme4, lmerTest, emmeans and jsonlite. It also writes mixed.csv.gz.
suppressMessages({ library(lmerTest); library(emmeans) })
set.seed(1)
n <- 600
d <- data.frame(
  a = sample(14, n, TRUE, rexp(14)), b = sample(5, n, TRUE, 1:5), item = sample(60, n, TRUE),
  f = sample(c("p", "q", "r"), n, TRUE, 3:1), x = round(rnorm(n, 2), 3), z = round(rnorm(n), 3),
  w = round(runif(n, 0.3, 3), 2)
)
d$arm <- c("u", "v", "w")[d$a %% 3 + 1]
d$y <- round(with(d, x + (f == "q") + rnorm(14)[a] + rnorm(14, 0, 0.5)[a] * x + rnorm(5)[b] +
  rnorm(70, 0, 0.6)[5 * a + b - 5] + rnorm(60, 0, 0.8)[item] + rnorm(60, 0, 0.4)[item] * z +
  rnorm(14, 0, 0.6)[a] * (f == "r") + rnorm(n) / sqrt(w)), 3)
write.csv(d, gzfile("mixed.csv.gz"), row.names = FALSE)
generated <- transform(d, a = factor(a), b = factor(b), item = factor(item))
cake$temperature <- factor(cake$temperature, ordered = FALSE)
tight <- lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10, maxfun = 1e5))

case <- function(data, formula, reml = TRUE, weighted = FALSE, profile = FALSE) {
  rows <- transform(get(data), weight = if (weighted) w else 1)
  fit <- suppressMessages(do.call(lmer, list(
    as.formula(formula), rows, REML = reml, control = tight, weights = rows$weight
  )))
  parts <- subset(as.data.frame(VarCorr(fit)), is.na(var2))
  found <- list(
    data = data, formula = formula, reml = reml, weighted = weighted, llf = c(logLik(fit)),
    aic = AIC(fit), table = unname(coef(summary(fit))[, 1:3, drop = FALSE]),
    names = I(names(fixef(fit))), variances = sort(parts$vcov), fitted = unname(head(fitted(fit), 20))
  )
  if (data != "InstEval") {
    effects <- as.data.frame(ranef(fit))
    found$effects <- sort(effects$condval)
    found$errors <- sort(effects$condsd)
    if (length(fixef(fit)) > 1) found$anova <- lapply(1:3, function(type) {
      unname(as.matrix(anova(fit, type = type)[, 3:5]))
    })
  }
  if (profile) found$limits <- unname(suppressMessages(confint(fit, "theta_")))
  found
}

slopes <- lmer(y ~ x + arm + f + (x | a), generated, control = tight)
means <- summary(emmeans(slopes, "arm", lmer.df = "satterthwaite"))
jsonlite::write_json(list(
  cases = list(
    case("sleepstudy", "Reaction ~ Days + (Days | Subject)"),
    case("sleepstudy", "Reaction ~ Days + (Days | Subject)", FALSE, profile = TRUE),
    case("sleepstudy", "Reaction ~ Days + (Days || Subject)"),
    case("Dyestuff2", "Yield ~ 1 + (1 | Batch)"),
    case("Dyestuff2", "Yield ~ 1 + (1 | Batch)", FALSE, profile = TRUE),
    case("Pastes", "strength ~ 1 + (1 | batch/cask)"),
    case("Pastes", "strength ~ 1 + (1 | batch/cask)", FALSE, profile = TRUE),
    case("Penicillin", "diameter ~ 1 + (1 | plate) + (1 | sample)"),
    case("cake", "angle ~ recipe * temperature + (1 | recipe:replicate)"),
    case("InstEval", "y ~ service + (1 | s) + (1 | d) + (1 | dept)"),
    case("generated", "y ~ arm + f + x + (x | a)", weighted = TRUE),
    case("generated", "y ~ arm * f + (1 | a)", FALSE),
    case("generated", "y ~ f + x + (f | a)"),
    case("generated", "y ~ arm + x + (x | a/b)"),
    case("generated", "y ~ x + z + (x | a) + (z | item) + (1 | b)", weighted = TRUE),
    case("generated", "y ~ x + z + (0 + x | a) + (1 | a:b) + (z || item)", FALSE)
  ),
  means = unname(as.matrix(means[, c("emmean", "SE", "df")])),
  comparison = unname(unlist(suppressMessages(
    anova(lmer(y ~ x + f + (x | a), generated, control = tight), slopes)
  )[2, c("Chisq", "Pr(>Chisq)", "Df")]))
), "mixed.json", digits = 12)
