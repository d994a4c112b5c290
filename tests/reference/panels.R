# Rscript panels.R, with fixest 0.13 or later and jsonlite.
# employment.csv.gz has the first 60 firms of plm's EmplUK (Arellano and Bond, 1991), and
# organs.csv.gz is causaldata's organ_donations (Kessler and Roth, 2014).
library(fixest)
setFixest_notes(FALSE)
e <- read.csv("employment.csv.gz")
e <- e[(e$firm + e$year) %% 11 != 0, ]  # Gaps.
o <- read.csv("organs.csv.gz")
fit <- function(f, ...) feols(f, e, panel.id = ~ firm + year, fixef.tol = 1e-11, ...)
both <- function(m, v) list(se = se(m, vcov = v), p = pvalue(m, vcov = v))
errors <- function(m) list(DK = both(m, DK(2)), HAC = both(m, NW(2)), crossed = both(m, ~ sector^year))
lags <- fit(log(emp) ~ l(log(wage), 1) + f(log(wage), 2) + d(log(capital), 1) + d(wage, 2) | firm)
study <- function(f) as.list(coef(feols(f, o)))
jsonlite::write_json(list(
  lags = list(params = coef(lags), nobs = nobs(lags)),
  errors = list(
    "log(emp) ~ log(wage)" = errors(fit(log(emp) ~ log(wage))),
    "log(emp) ~ log(wage) | firm" = errors(fit(log(emp) ~ log(wage) | firm)),
    "log(emp) ~ log(wage) | firm + year" = errors(fit(log(emp) ~ log(wage) | firm + year))
  ),
  studies = list(
    "Rate ~ i(Quarter_Num, cal, ref=3) | State + Quarter_Num" = study(Rate ~ i(Quarter_Num, cal, ref = 3) | State + Quarter_Num),
    "Rate ~ i(Quarter_Num, cal, [1, 3]) | State + Quarter_Num" = study(Rate ~ i(Quarter_Num, cal, c(1, 3)) | State + Quarter_Num),
    "Rate ~ i(Quarter_Num, ref=3) | State" = study(Rate ~ i(Quarter_Num, ref = 3) | State),
    "Rate ~ i(Quarter_Num) | State" = study(Rate ~ i(Quarter_Num) | State),
    "Rate ~ i(Quarter_Num, cal) | Quarter_Num" = study(Rate ~ i(Quarter_Num, cal) | Quarter_Num),
    "Rate ~ 0 + i(Quarter_Num, ref=3)" = study(Rate ~ 0 + i(Quarter_Num, ref = 3))
  )
), "panels.json", digits = NA, auto_unbox = TRUE)
