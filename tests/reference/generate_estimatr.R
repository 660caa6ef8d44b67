# Writes estimatr_values.csv: estimatr's CR2 results for panel.csv, which generate_fixest.R writes.
# Run `Rscript generate_estimatr.R` in this directory.
library(estimatr)
panel <- read.csv("panel.csv")
models <- list(
  "y ~ x + z" = y ~ x + z, "y ~ x + z | firm" = y ~ x + z + factor(firm), "y ~ x + z | year" = y ~ x + z + factor(year),
  "y ~ x + z | firm + year" = y ~ x + z + factor(firm) + factor(year)
)
values <- NULL
for (formula in names(models)) for (cluster in c("firm", "industry", "year")) {
  fit <- tidy(lm_robust(models[[formula]], panel, clusters = panel[[cluster]], se_type = "CR2"))[2:3, ]
  values <- rbind(values, data.frame(
    formula, cluster, term = fit$term, std_error = sprintf("%.17g", fit$std.error), df = sprintf("%.17g", fit$df),
    p_value = sprintf("%.17g", fit$p.value)
  ))
}
write.csv(values, "estimatr_values.csv", row.names = FALSE, quote = FALSE)
