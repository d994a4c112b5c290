# Rscript shrinkage.R, with glmnet 5, MASS and jsonlite. The data are MASS's Boston and birthwt.
library(glmnet)
glmnet.control(fdev = 0, devmax = 1, mxitnr = 200, epsnr = 1e-13)
boston <- MASS::Boston
X <- as.matrix(boston[, 1:13])
w <- 1 + seq_len(nrow(X)) %% 3
folds <- 1 + seq_len(nrow(X)) %% 5
lambda <- c(2, 0.5, 0.1, 0.01)
tight <- function(...) t(as.matrix(coef(glmnet(..., control = list(thresh = 1e-22, maxit = 1e8)))))
B <- as.matrix(MASS::birthwt[, c("age", "lwt", "smoke", "ptl", "ht", "ui")])
small <- c(0.08, 0.03, 0.005)
cv <- function(...) cv.glmnet(..., control = list(thresh = 1e-20, maxit = 1e8))[c("cvm", "cvsd", "lambda.min", "lambda.1se")]
ridge <- MASS::lm.ridge(medv ~ ., boston, lambda = c(1000, 50, 1))
jsonlite::write_json(list(
  lambda = lambda, small = small,
  lasso = tight(X, boston$medv, lambda = lambda),
  weighted = tight(X, boston$medv, lambda = lambda, weights = w),
  raw = tight(X, boston$medv, lambda = lambda, standardize = FALSE),
  net = tight(X, boston$medv, lambda = lambda, alpha = 0.3),
  free = tight(X, boston$medv, lambda = lambda * 12 / 13, penalty.factor = colnames(X) != "age"),
  binomial = tight(B, MASS::birthwt$low, "binomial", lambda = small, alpha = 0.6),
  poisson = tight(B, MASS::birthwt$ftv, "poisson", lambda = small, alpha = 0.6, offset = log(MASS::birthwt$race)),
  cv = cv(X, boston$medv, lambda = lambda, foldid = folds, weights = w),
  cv_poisson = cv(B, MASS::birthwt$ftv, family = "poisson", lambda = small, foldid = folds[1:189]),
  ridge = coef(ridge)
), "shrinkage.json", digits = NA, auto_unbox = TRUE)
