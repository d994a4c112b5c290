"""What models share whose likelihood has several linear predictors, or parameters beside one."""
