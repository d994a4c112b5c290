# Writes diagnostics.json. Run from this folder, with car, lmtest, sandwich and MASS installed.
suppressMessages({ library(car); library(lmtest); library(sandwich) })
load_data <- function(package, item) {
  data(list = item, package = package, envir = environment())
  na.omit(get(item))
}
rows <- function(fit) unique(c(1:4, which.max(cooks.distance(fit)), which.max(hatvalues(fit))))
pair <- function(test) unname(c(test$statistic, test$p.value, test$parameter))
inflation <- function(fit) {
  v <- suppressMessages(vif(fit))
  as.list(if (is.matrix(v)) v[, 1] else v)
}
# dwtest's exact p-value has only four digits near 100 rows, so Imhof's integral refines it.
durbin_watson <- function(fit) {
  test <- pair(dwtest(fit, iterations = 100))
  if (nobs(fit) >= 100) return(test)
  steps <- diff(qr.Q(fit$qr, complete = TRUE)[, -seq_len(fit$rank)])
  w <- eigen(crossprod(steps))$values - test[1]
  imhof <- Vectorize(function(u) sin(sum(atan(w * u)) / 2) / u / prod(1 + (w * u)^2)^0.25)
  p <- 0.5 - integrate(imhof, 0, Inf, rel.tol = 1e-12)$value / pi
  stopifnot(abs(p - test[2]) < 1e-3)
  c(test[1], p)
}

linear <- lapply(list(
  list("carData", "Prestige", "prestige ~ type + education + log(income) + women", NULL),
  list("carData", "Prestige", "prestige ~ type + education + women", "income"),
  list("datasets", "mtcars", "mpg ~ wt + hp + wt:hp", NULL),
  list("datasets", "longley", "Employed ~ GNP + Unemployed + Year", NULL),
  list("MASS", "Boston", "medv ~ lstat + rm + chas + crim", NULL)
), function(case) {
  d <- load_data(case[[1]], case[[2]])
  d$w <- if (is.null(case[[4]])) 1 else d[[case[[4]]]]
  fit <- lm(as.formula(case[[3]]), d, weights = w)
  at <- rows(fit)
  # lmtest reads weights as counts, so the weighted regression is written out for it.
  X <- model.matrix(fit); y <- model.response(model.frame(fit))
  Xw <- X * sqrt(d$w); yw <- y * sqrt(d$w)
  whitened <- lm(yw ~ 0 + Xw)
  V <- X[, -1]; P <- poly(scale(V), degree = 2, raw = TRUE)
  P <- P[, qr(cbind(1, P))$pivot[2:qr(cbind(1, P))$rank] - 1]
  f <- c(scale(fitted(fit))); half <- seq_along(y) > length(y) / 2
  small <- lm(y ~ 0 + X, weights = d$w)
  powers <- lm(y ~ 0 + X + I(f^2) + I(f^3), weights = d$w)
  squares <- lapply(as.data.frame(V), function(v) {
    table <- coef(summary(lm(y ~ 0 + X + I((v - mean(v))^2), weights = d$w)))
    if (nrow(table) > ncol(X)) unname(table[nrow(table), 3:4])
  })
  chow <- anova(small, lm(y ~ 0 + X + I(X * half), weights = d$w))
  outlier <- outlierTest(fit, cutoff = Inf, n.max = 1)
  list(
    package = case[[1]], item = case[[2]], formula = case[[3]], weights = case[[4]], rows = at - 1,
    influence = unname(cbind(hatvalues(fit), rstandard(fit), rstudent(fit), cooks.distance(fit),
                             dffits(fit), covratio(fit))[at, ]),
    dfbetas = unname(dfbetas(fit)[at, ]),
    outlier = unname(c(outlier$rstudent, outlier$p, min(outlier$bonf.p, 1, na.rm = TRUE))),
    vif = inflation(fit),
    breusch_pagan = pair(bptest(yw ~ 0 + Xw, ~V, data = d)),
    breusch_pagan_plain = pair(bptest(yw ~ 0 + Xw, ~V, data = d, studentize = FALSE)),
    white = pair(bptest(yw ~ 0 + Xw, ~P, data = d)),
    breusch_godfrey = pair(bgtest(whitened, order = 3)),
    durbin_watson = durbin_watson(whitened),
    reset = if (is.null(case[[4]])) pair(resettest(lm(as.formula(case[[3]]), d)))[1:2]
            else unlist(anova(small, powers)[2, 5:6], use.names = FALSE),
    reset_hc3 = waldtest(small, powers, vcov = function(m) vcovHC(m, "HC3"))$F[2],
    curvature = Filter(length, squares[!grepl(":", names(squares))]),
    chow = c(chow$F[2], chow$`Pr(>F)`[2], chow$Df[2], chow$Res.Df[2])
  )
})

generalised <- lapply(list(
  list("datasets", "mtcars", "vs ~ wt + hp", "Binomial", "logit", binomial()),
  list("datasets", "infert", "case ~ age + spontaneous", "Binomial", "probit", binomial("probit")),
  list("datasets", "warpbreaks", "breaks ~ wool + tension", "Poisson", "log", poisson()),
  list("datasets", "trees", "Volume ~ Girth + Height", "Gamma", "inverse", Gamma())
), function(case) {
  d <- load_data(case[[1]], case[[2]])
  control <- glm.control(1e-14, 200)
  fit <- glm(as.formula(case[[3]]), case[[6]], d, control = control)
  fit <- glm(as.formula(case[[3]]), case[[6]], d, control = control, start = coef(fit))
  at <- rows(fit)
  d$eta <- predict(fit)
  larger <- suppressWarnings(update(fit, . ~ . + I(eta^2) + I(eta^3), start = NULL))
  list(
    package = case[[1]], item = case[[2]], formula = case[[3]], family = case[[4]],
    link = case[[5]], rows = at - 1, vif = inflation(fit),
    influence = unname(cbind(hatvalues(fit), rstandard(fit, type = "pearson"), rstudent(fit),
                             cooks.distance(fit))[at, ]),
    score = anova(fit, larger, test = "Rao")$Rao[2]
  )
})

output <- list(linear = linear, generalised = generalised)
writeLines(jsonlite::toJSON(output, digits = 13, auto_unbox = TRUE, null = "null"), "diagnostics.json")
