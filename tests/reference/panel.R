# Writes panel.csv, the generated data of covariances.R, absorbed.R and small_samples.R.
set.seed(4)
n <- 160
firm <- sample(12, n, TRUE, prob = (1:12)^1.2)
year <- sample(2011:2016, n, TRUE)
# Workers stay in one of two markets, and some are seen only once.
worker <- sample(25, n, TRUE, prob = 1 / (1:25)) + 100 * (firm > 8)
a <- sample(c("a1", "a2", "a3"), n, TRUE, prob = 1:3)
b <- sample(c("b1", "b2", "b3", "b4"), n, TRUE)
x <- round(rnorm(n) + firm / 6, 3)
z <- round(runif(n, 1, 3), 3)
shock <- rnorm(12)[firm] + rnorm(6)[year - 2010] / 2
y <- round(1 + x / 2 - z + (a == "a2") * (1 + x / 3) + (b == "b4") + shock + rnorm(n) * z, 3)
w <- round(runif(n, 0.3, 3), 2)
write.csv(data.frame(y, x, z, w, a, b, firm, year, worker), "panel.csv", row.names = FALSE, quote = FALSE)
