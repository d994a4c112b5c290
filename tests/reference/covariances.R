# Rscript covariances.R, with sandwich, lmtest, emmeans, MASS and jsonlite.
library(sandwich)
d <- read.csv("panel.csv")
all_of <- function(m) list(
  HC0 = vcovHC(m, "HC0"), HC1 = vcovHC(m, "HC1"), HC2 = vcovHC(m, "HC2"), HC3 = vcovHC(m, "HC3"),
  one_way = vcovCL(m, ~firm, type = "HC1"),
  two_way = vcovCL(m, ~ firm + year, type = "HC1", multi0 = FALSE),
  three_way = vcovCL(m, ~ firm + year + worker, type = "HC1", multi0 = FALSE),
  uncorrected = vcovCL(m, ~firm, type = "HC0", cadjust = FALSE),
  hac = NeweyWest(m, lag = 4, prewhite = FALSE),
  hac_corrected = NeweyWest(m, lag = 7, prewhite = FALSE, adjust = TRUE),
  hac_uniform = vcovHAC(m, weights = rep(1, 3), adjust = FALSE)
)
small <- lm(y ~ x, d); middle <- lm(y ~ x + z, d); large <- lm(y ~ x + z + a + b, d)
pairs_of <- function(adjust) summary(
  emmeans::contrast(emmeans::emmeans(large, "b"), "revpairwise"), infer = TRUE, adjust = adjust
)
tukey <- pairs_of("tukey")
sigma <- 0.6^abs(outer(1:160, 1:160, "-")) * sqrt(outer(d$w, d$w))
gls <- MASS::lm.gls(y ~ x + z, d, sigma, inverse = TRUE)
rss <- drop(crossprod(gls$residuals, solve(sigma, gls$residuals)))
lr <- lmtest::lrtest(small, large)
jsonlite::write_json(list(
  plain = all_of(lm(y ~ x + z, d)),
  weighted = all_of(lm(y ~ x + z, d, weights = w)),
  nested = as.matrix(anova(small, middle, large)),
  lr = c(lr$Chisq[2], lr$`Pr(>Chisq)`[2]),
  pairs = list(
    name = gsub(" ", "", tukey$contrast), estimate = tukey$estimate, se = tukey$SE,
    tukey = tukey$p.value, lower = tukey$lower.CL, holm = pairs_of("holm")$p.value,
    bonferroni = pairs_of("bonferroni")$p.value, fdr_bh = pairs_of("fdr")$p.value
  ),
  gls = list(
    params = coef(gls), rss = rss,
    bse = sqrt(diag(chol2inv(qr.R(gls$qr))) * rss / gls$df.residual)
  )
), "covariances.json", digits = NA, na = "null")
