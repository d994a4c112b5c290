# Writes curves.json: R's bases, and mgcv's fits by REML. Run from this folder, with carData, MASS and
# mgcv installed.
suppressMessages(library(mgcv))
load_set <- function(package, item) {
  data(list = item, package = package, envir = environment())
  get(item)
}

times <- load_set("MASS", "mcycle")$times
accel <- load_set("MASS", "mcycle")$accel
new <- c(1, 2.4, 17.3, 40, 57.6, 60)
ns_fit <- lm(accel ~ splines::ns(times, knots = c(15, 22, 35)))
bases <- list(
  new = new,
  poly = unname(predict(poly(times, 20), new)[, ]),
  bs = unname(predict(splines::bs(times, df = 8), new[2:5])[, ]),
  ns = unname(predict(ns_fit, data.frame(times = new))),
  raw = unname(coef(summary(lm(accel ~ poly(times, 4, raw = TRUE))))[, 1:2])
)

smooth <- function(package, item, theirs, ours = theirs, family = gaussian(), weights = NULL) {
  d <- load_set(package, item)
  d$w <- if (is.null(weights)) 1 else d[[weights]]
  fit <- gam(as.formula(theirs), family, d, weights = w, method = "REML",
             control = list(newton = list(conv.tol = 1e-8), scale.est = "pearson"))
  s <- summary(fit)
  rows <- round(seq(1, nrow(d), length.out = 12))
  link <- predict(fit, d[rows, ], se.fit = TRUE)
  terms <- predict(fit, d[rows, ], type = "terms", se.fit = TRUE)
  first <- rownames(s$s.table)[1]
  x <- predict(fit, d[rows, ], type = "lpmatrix")
  list(
    package = package, item = item, formula = ours, weights = weights,
    family = family$family, link = family$link, rows = rows - 1,
    predictor = as.vector(link$fit), se = as.vector(link$se.fit),
    curve = unname(terms$fit[, first]), curve_se = unname(terms$se.fit[, first]),
    sandwich_se = unname(sqrt(rowSums((x %*% vcov(fit, sandwich = TRUE)) * x))),
    smooths = unname(s$s.table), parametric = unname(s$p.table),
    scale = s$scale, deviance = deviance(fit), null_deviance = fit$null.deviance,
    rsquared_adj = s$r.sq, llf = c(logLik(fit)), df_resid = s$residual.df
  )
}
fits <- list(
  mcycle = smooth("MASS", "mcycle", "accel ~ s(times)"),
  mcycle_k30 = smooth("MASS", "mcycle", "accel ~ s(times, k=30)"),
  mcycle_cr = smooth("MASS", "mcycle", "accel ~ s(times, k=15, bs='cr')"),
  mcycle_cc = smooth("MASS", "mcycle", "accel ~ s(times, bs='cc')"),
  prestige = smooth("carData", "Prestige", "prestige ~ s(income) + s(education) + women"),
  weighted = smooth("carData", "Prestige", "prestige ~ s(income) + s(women)", weights = "education"),
  by_factor = smooth("MASS", "whiteside", "Gas ~ Insul + s(Temp, by=Insul)",
                     "Gas ~ I(Insul == 'After') + s(Temp):I(Insul == 'After')"),
  binary = smooth("MASS", "Pima.tr", "type ~ s(age) + s(bmi) + s(glu) + npreg", family = binomial()),
  trials = smooth("MASS", "menarche", "cbind(Menarche, Total - Menarche) ~ s(Age)",
                  "Menarche + I(Total - Menarche) ~ s(Age)", binomial("cloglog")),
  poisson = smooth("datasets", "quakes", "stations ~ s(mag) + s(depth) + offset(lat / 100)",
                   family = poisson()),
  gamma = smooth("datasets", "trees", "Volume ~ s(Girth) + Height", family = Gamma("log"))
)
jsonlite::write_json(list(bases = bases, fits = fits), "curves.json", digits = I(13), auto_unbox = TRUE, null = "null")
