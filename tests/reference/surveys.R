# Rscript surveys.R, with survey and jsonlite. It also writes the columns used of survey's data sets:
# NHANES 2009-2010, from the US National Center for Health Statistics, and samples of California's
# Academic Performance Index.
suppressMessages(library(survey))
data(api)
data(nhanes)
kept <- c("api00", "ell", "meals", "enroll", "stype", "dnum", "snum", "pw")
write.csv(apistrat[c(kept, "fpc")], gzfile("apistrat.csv.gz"), row.names = FALSE)
write.csv(apiclus1[c(kept, "fpc")], gzfile("apiclus1.csv.gz"), row.names = FALSE)
write.csv(apiclus2[c(kept, "fpc1", "fpc2")], gzfile("apiclus2.csv.gz"), row.names = FALSE)
write.csv(nhanes, gzfile("nhanes.csv.gz"), row.names = FALSE)

numbers <- function(formula, design, term, family = gaussian()) {
  m <- svyglm(formula, design, family = family, control = glm.control(1e-15, 50))
  test <- regTermTest(m, term)
  list(params = coef(m), bse = SE(m), pvalues = coef(summary(m))[, 4], df = m$df.residual,
       F = c(test$Ftest), F_pvalue = c(test$p))
}
api <- function(design, ...) numbers(api00 ~ ell + meals, design, ~ ell + meals, ...)
chol <- function(design, link = "logit") {
  numbers(HI_CHOL ~ factor(race) + RIAGENDR, design, ~ factor(race), quasibinomial(link))
}
stratified <- svydesign(~1, strata = ~stype, weights = ~pw, fpc = ~fpc, data = apistrat)
clustered <- svydesign(~dnum, weights = ~pw, fpc = ~fpc, data = apiclus1)
staged <- svydesign(~ dnum + snum, weights = ~pw, fpc = ~ fpc1 + fpc2, data = apiclus2)
health <- function(data) {
  svydesign(~SDMVPSU, strata = ~SDMVSTRA, weights = ~WTMEC2YR, nest = TRUE, data = data)
}
lonely <- function(rule) {
  options(survey.lonely.psu = rule)
  chol(health(subset(nhanes, SDMVSTRA != 75 | SDMVPSU == 1)))
}
jsonlite::write_json(list(
  weights = api(svydesign(~1, weights = ~pw, data = apistrat)),
  stratified = api(stratified),
  stratified_domain = api(subset(stratified, meals > 40)),
  counts = numbers(enroll ~ ell + meals, stratified, ~ ell + meals, quasipoisson()),
  clustered = api(clustered),
  clustered_domain = api(subset(clustered, stype == "H")),
  staged = api(staged),
  staged_domain = api(subset(staged, stype == "E")),
  nested = api(svydesign(~ dnum + snum, weights = ~pw, data = apiclus2)),
  nhanes = chol(health(nhanes)),
  nhanes_probit = chol(health(nhanes), "probit"),
  nhanes_domain = chol(subset(health(nhanes), agecat == "(59,Inf]" & (SDMVSTRA > 77 | SDMVPSU == 1))),
  adjust = lonely("adjust"),
  certainty = lonely("certainty")
), "surveys.json", digits = NA)
