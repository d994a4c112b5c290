# Likelihood-ratio tests of negative binomial models, by MASS.
# Run from this folder: Rscript negative_binomial.R
library(MASS)
fit <- function(formula) glm.nb(formula, quine, control = glm.control(1e-13, 200))
fits <- lapply(c(Days ~ 1, Days ~ Eth, Days ~ Eth + Age), fit)
table <- do.call(anova, fits)
poisson <- lapply(c(Days ~ Eth, Days ~ Eth + Age), glm, poisson, quine)
jsonlite::write_json(
  list(
    alpha = 1 / table$theta, llf = table[[4]] / 2, df = table[-1, 6], chi2 = table[-1, 7],
    pvalue = table[-1, 8], poisson_llf = sapply(poisson, logLik)
  ),
  "negative_binomial.json", digits = NA
)
