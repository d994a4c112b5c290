# DeLong's variance and interval for the area under a ROC curve, by pROC.
# Run from this folder: Rscript validation.R
area <- function(formula) {
  model <- glm(formula, binomial(), MASS::birthwt)
  curve <- pROC::roc(model$y, round(fitted(model), 12), direction = "<", quiet = TRUE)
  list(auc = as.numeric(curve$auc), se = sqrt(pROC::var(curve, method = "delong")),
       interval = as.numeric(pROC::ci.auc(curve, 0.9, method = "delong"))[c(1, 3)])
}
formulas <- c("low ~ age + lwt + smoke", "low ~ smoke + ht")
found <- setNames(lapply(formulas, function(each) area(as.formula(each))), formulas)
jsonlite::write_json(found, "validation.json", digits = 13, auto_unbox = TRUE)
