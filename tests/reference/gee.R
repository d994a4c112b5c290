# Rscript gee.R, with geepack and jsonlite. It also writes gee.csv.gz.
library(geepack)
set.seed(1)
data(ohio); data(dietox)
sets <- list(
  ohio = with(ohio, data.frame(id, time = age + 3, y = resp, x = age, z = smoke, span = 1)),
  dietox = with(dietox, data.frame(
    id = as.integer(factor(Pig)), time = Time, y = Weight, x = Time, z = as.integer(Cu), span = 1
  )),
  epil = with(MASS::epil, data.frame(
    id = subject, time = period, y, x = period, z = as.integer(trt), span = base
  ))
)
sets$gaps <- sets$dietox[runif(nrow(dietox)) < 0.6, ]
sets <- lapply(sets, function(d) d[order(d$id, d$time), ])
write.csv(do.call(rbind, Map(cbind, set = names(sets), sets)), gzfile("gee.csv.gz"), row.names = FALSE)

case <- function(set, family, link, corstr) {
  fit <- geeglm(
    y ~ x + z + offset(log(span)), get(family)(link), sets[[set]], id = id, waves = time,
    corstr = corstr, control = geese.control(epsilon = 1e-12, maxit = 500)
  )$geese
  stopifnot(fit$error == 0)
  list(
    set = set, family = family, link = link, corstr = corstr, params = unname(fit$beta),
    robust = fit$vbeta, naive = fit$vbeta.naiv, scale = unname(fit$gamma),
    correlation = sum(fit$alpha)
  )
}
models <- list(
  c("ohio", "binomial", "logit"), c("ohio", "binomial", "probit"), c("epil", "poisson", "log"),
  c("dietox", "gaussian", "identity"), c("gaps", "gaussian", "identity"), c("gaps", "Gamma", "log")
)
cases <- list()
for (m in models) for (corstr in c("independence", "exchangeable", "ar1")) {
  cases[[length(cases) + 1]] <- case(m[1], m[2], m[3], corstr)
}
jsonlite::write_json(cases, "gee.json", digits = 12, auto_unbox = TRUE)
