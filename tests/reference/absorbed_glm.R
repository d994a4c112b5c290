# Rscript absorbed_glm.R, with fixest 0.13 or later and jsonlite. It also writes part of fixest's
# trade data (Eurostat's flows between fifteen countries), with flows below 200,000 euros set to zero.
library(fixest)
setFixest_notes(FALSE)
d <- subset(trade, Product %in% c(4, 11, 17) & Year >= 2013)
d$dist_km <- round(d$dist_km)
d$flow <- ifelse(d$Euros < 2e5, 0, round(d$Euros / 1e6, 3))
d$large <- as.integer(d$flow > 20)
d$Euros <- NULL
write.csv(d, gzfile("trade.csv.gz"), row.names = FALSE)

numbers <- function(formula, family) {
  m <- if (is.null(family)) {
    feols(formula, d, fixef.tol = 1e-11, fixef.iter = 1e5)
  } else {
    feglm(formula, d, family, glm.tol = 1e-12, glm.iter = 100, fixef.tol = 1e-11, fixef.iter = 1e5)
  }
  list(
    params = coef(m), nobs = nobs(m), deviance = deviance(m),
    HC0 = se(m, vcov = "hetero", ssc = ssc(K.adj = FALSE, G.adj = FALSE)),
    origin = se(m, vcov = ~Origin)
  )
}
jsonlite::write_json(list(
  gravity = numbers(flow ~ log(dist_km) | Origin + Destination + Product + Year, "poisson"),
  yearly = numbers(flow ~ log(dist_km) | Origin^Year + Destination^Product, "poisson"),
  trends = numbers(flow ~ log(dist_km) | Origin + Destination[Year] + Product, "poisson"),
  logit = numbers(large ~ log(dist_km) | Origin^Product + Destination, "logit"),
  probit = numbers(large ~ log(dist_km) | Origin^Product + Destination, "probit"),
  linear = numbers(flow ~ log(dist_km) | Origin[Year] + Product, NULL)
), "absorbed_glm.json", digits = NA, auto_unbox = TRUE)
