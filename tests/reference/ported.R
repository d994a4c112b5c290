# Writes ported.json. Run from this folder, with lmtest installed.
suppressMessages(library(lmtest))
pair <- function(test) unname(c(test$statistic, test$p.value))

fit <- lm(mpg ~ wt + hp + qsec + drat, mtcars)
# lmtest's tests ignore weights, so a weighted fit is given to them as its scaled rows.
root <- 1 / sqrt(mtcars$disp)
scaled <- lm(I(root * mtcars$mpg) ~ 0 + I(root * model.matrix(fit)))
on_result <- function(fit) list(
  godfrey = c(pair(bgtest(fit, 3)), pair(bgtest(fit, 3, type = "F"))),
  rainbow = pair(raintest(fit, order.by = NULL)),
  harvey = pair(harvtest(fit)),
  harvey_by_weight = pair(harvtest(fit, order.by = mtcars$wt))
)
tests <- list(
  plain = on_result(fit),
  weighted = on_result(scaled),
  pagan = pair(bptest(fit, studentize = FALSE)),
  white = pair(bptest(fit, ~ polym(wt, hp, qsec, drat, degree = 2), data = mtcars)),
  quandt = lapply(c(increasing = "greater", decreasing = "less", "two-sided" = "two.sided"),
    function(side) pair(gqtest(fit, point = 12, order.by = mtcars$wt, alternative = side))),
  rainbow_by_distance = pair(raintest(fit, order.by = "mahalanobis")),
  reset = lapply(c(fitted = "fitted", exog = "regressor"),
    function(type) pair(resettest(fit, type = type))),
  ljung = pair(Box.test(resid(fit), 5, "Ljung-Box", fitdf = 1)),
  pierce = pair(Box.test(resid(fit), 5, fitdf = 1))
)

p <- c(0.04, 0.001, NA, 0.3, 0.012, 0.04, 0.9, 0.02, 0.0004, 0.11, 1, 0.035)
methods <- c(bonferroni = "bonferroni", holm = "holm", "simes-hochberg" = "hochberg",
  hommel = "hommel", fdr_bh = "BH", fdr_by = "BY")

series <- as.numeric(LakeHuron)
output <- list(
  tests = tests,
  p = p,
  adjusted = lapply(methods, p.adjust, p = p),
  tukey = unname(TukeyHSD(aov(weight ~ feed, chickwts), conf.level = 0.9)$feed),
  lowess = lapply(list(
    list("cars", "speed", "dist", 2 / 3, 3, 0),
    list("cars", "speed", "dist", 0.2, 0, 0),
    list("faithful", "waiting", "eruptions", 0.3, 3, 2.5),
    list("faithful", "eruptions", "waiting", 0.1, 2, 0),
    list("ToothGrowth", "dose", "len", 0.2, 3, 0)
  ), function(case) {
    d <- get(case[[1]])
    list(case, lowess(d[[case[[2]]]], d[[case[[3]]]], case[[4]], case[[5]], case[[6]])$y)
  }),
  yule_walker = ar.yw(series, FALSE, 3)$ar
)
writeLines(jsonlite::toJSON(output, digits = 13, auto_unbox = TRUE, na = "null"), "ported.json")
