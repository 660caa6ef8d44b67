# Writes r_values.csv, R's answers for study.csv (seeded synthetic data). Run `Rscript generate.R` in this folder.
# Needs the sandwich, lmtest and car packages.
suppressMessages({library(splines); library(sandwich); library(lmtest); library(car)})
d <- read.csv("study.csv")
new <- data.frame(x = c(4, 11, 30), z = c(1, 3, 20), g = c("a", "b", "c"), h = c("yes", "no", "yes"), w = c(1, 4, 8))
out <- NULL
put <- function(model, name, values) {
  out <<- rbind(out, data.frame(model = model, name = name, value = sprintf("%.17g", unname(unlist(values)))))
}
se <- function(covariance) sqrt(diag(covariance))

formulas <- c(
  "y ~ x + z + g", "y ~ x * g + log(z)", "y ~ g * h + x", "y ~ g + x:g", "y ~ g + h + x - 1", "y ~ x + z - 1",
  "y ~ poly(x, 3) + g", "y ~ bs(x, df = 6) + z", "y ~ ns(x, df = 4) + h", "log(y) ~ scale(x) + I(z^2)",
  "y ~ (x + z + h)^2"
)
for (formula in formulas) for (weighted in c(FALSE, TRUE)) {
  model <- paste0(formula, if (weighted) " | weighted")
  fit <- if (weighted) lm(as.formula(formula), d, weights = w) else lm(as.formula(formula), d)
  s <- summary(fit)
  put(model, "estimate", coef(fit))
  put(model, "std_error", s$coefficients[, 2])
  put(model, "p_value", s$coefficients[, 4])
  put(model, "hc3", se(vcovHC(fit, "HC3")))
  put(model, "cluster", se(vcovCL(fit, d$firm, type = "HC1")))
  put(model, "newey_west", se(NeweyWest(fit, lag = 4, order.by = d$t, prewhite = FALSE)))
  put(model, "summary", c(s$r.squared, s$adj.r.squared, s$sigma, s$fstatistic[1], AIC(fit), BIC(fit), logLik(fit)))
  put(model, "influence", c(max(hatvalues(fit)), max(cooks.distance(fit)), max(abs(rstudent(fit)))))
  weights <- if (weighted) new$w else 1
  put(model, "predictions", suppressWarnings(c(
    predict(fit, new, interval = "confidence"), predict(fit, new, interval = "prediction", weights = weights)[, 2:3]
  )))
  if (!weighted) put(model, "reset", resettest(fit)$statistic)
}

fit <- lm(y ~ x + z + g, d, weights = w)
put("joint", "classical", linearHypothesis(fit, c("gb", "gc"))[2, c("F", "Pr(>F)")])
put("joint", "robust", linearHypothesis(fit, c("gb", "gc"), white.adjust = "hc3")[2, c("F", "Pr(>F)")])
put("joint", "gvif", vif(fit)[, 1])
write.csv(out, "r_values.csv", row.names = FALSE, quote = 1)
