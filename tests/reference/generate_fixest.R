# Writes panel.csv (seeded synthetic data) and fixest_values.csv, fixest's results for it.
# Run `Rscript generate_fixest.R` in this directory.
library(fixest)
set.seed(1)
panel <- expand.grid(year = 1:18, firm = 1:24)
panel$industry <- (panel$firm - 1) %/% 3 + 1
panel$x <- round(rnorm(nrow(panel)) + rnorm(24)[panel$firm] + rnorm(18)[panel$year], 4)
panel$z <- round(runif(nrow(panel)), 4)
panel$w <- round(runif(nrow(panel), 1, 4), 2)
slopes <- rnorm(24, 0.5, 0.3)[panel$firm] + rnorm(18, 0, 0.3)[panel$year]
panel$y <- round(slopes * panel$x - panel$z + rnorm(24)[panel$firm] + rnorm(18)[panel$year] + rnorm(nrow(panel)), 4)
panel <- panel[sort(sample(nrow(panel), 380)), ]  # unbalanced
write.csv(panel, "panel.csv", row.names = FALSE)

covariances <- list(
  classical = "iid", hc1 = "hetero", firm = ~firm, industry = ~industry, firm_year = ~firm + year,
  driscoll_kraay = DK(3) ~ year + ssc(K.adj = FALSE, G.adj = FALSE),
  newey_west = NW(3) ~ firm + year + ssc(K.adj = FALSE, G.adj = FALSE)
)
values <- NULL
for (formula in c("y ~ x + z", "y ~ x + z | firm", "y ~ x + z | firm + year")) for (weighted in c(FALSE, TRUE)) {
  fit <- feols(as.formula(formula), panel, weights = if (weighted) ~w)
  for (covariance in names(covariances)) {
    table <- coeftable(fit, vcov = covariances[[covariance]])[c("x", "z"), ]
    values <- rbind(values, data.frame(
      formula, weighted, covariance, term = rownames(table), estimate = sprintf("%.17g", table[, 1]),
      std_error = sprintf("%.17g", table[, 2]), p_value = sprintf("%.17g", table[, 4])
    ))
  }
}
# Dummies make the two-way covariance indefinite, and fixest then drops its negative eigenvalues.
for (factor in c("firm", "year")) {
  fit <- feols(as.formula(sprintf("y ~ x + z + factor(%s)", factor)), panel)
  table <- suppressWarnings(coeftable(fit, vcov = ~firm + year))[c("x", "z"), ]
  values <- rbind(values, data.frame(
    formula = sprintf("y ~ x + z + C(%s)", factor), weighted = FALSE, covariance = "firm_year", term = rownames(table),
    estimate = sprintf("%.17g", table[, 1]), std_error = sprintf("%.17g", table[, 2]), p_value = sprintf("%.17g", table[, 4])
  ))
}
write.csv(values, "fixest_values.csv", row.names = FALSE, quote = FALSE)
