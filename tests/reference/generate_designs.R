# Writes designs.csv, which is simulated, and the values of fixest, estimatr, survey and mice for it.
# Usage, in this directory: Rscript generate_designs.R
suppressMessages({library(fixest); library(estimatr); library(survey); library(mice); library(jsonlite)})
set.seed(28)
d <- expand.grid(year = 2001:2010, firm = 1:36)
d <- d[runif(nrow(d)) > 0.1, ]
n <- nrow(d)
draw <- function() round(rnorm(n), 3)
d$stratum <- paste0("s", c(rep(1:7, each = 5), 8)[d$firm])  # The last has one PSU.
d$psu <- (d$firm - 1) %% 5 + 1
d$kind <- sample(c("a", "b", "c"), n, TRUE)
d$w <- round(runif(n, 5, 60), 2)
d$x <- draw(); d$z1 <- draw(); d$z2 <- draw(); d$z3 <- draw()
confounder <- draw() + rnorm(36)[d$firm] / 2
d$d1 <- round(d$z1 + d$z2 / 2 + d$x / 3 + confounder + draw(), 3)
d$d2 <- round(d$z3 - d$z2 / 2 + confounder / 2 + draw(), 3)
d$y <- round(2 + d$x + d$d1 / 2 - d$d2 + (d$kind == "b") + confounder + draw() * (1 + abs(d$x)), 3)
start <- c(2001, 2001, rep(c(2004, 2006, 2007, 2009), length.out = 34))[d$firm]  # No firm is untreated from 2009 on.
d$treated <- as.integer(d$year >= start)
d$outcome <- round(rnorm(36)[d$firm] + d$year / 5 + d$x + d$treated * (1 + d$year - start) + draw(), 3)
d$incomplete <- ifelse(runif(n) < plogis(d$y / 3 - 1.5), NA, d$d1)
d$sort <- ifelse(runif(n) < 0.15, NA, d$kind)
write.csv(d, "designs.csv", row.names = FALSE, quote = FALSE, na = "")

name_terms <- function(terms) sub("^(kind|sort)(.)$", "\\1[T.\\2]", sub("^fit_", "", gsub("[()]", "", terms)))
tabulate <- function(table, fields = c("estimate", "robust_std_error", "robust_p_value")) {
  rows <- lapply(seq_len(nrow(table)), function(i) setNames(as.list(unlist(table[i, ])), fields))
  setNames(rows, name_terms(rownames(table)))
}
from_fixest <- function(fit) tabulate(coeftable(fit)[, c(1, 2, 4), drop = FALSE])
from_estimatr <- function(fit) tabulate(summary(fit)$coefficients[, c(1, 2, 4), drop = FALSE])
from_survey <- function(fit) tabulate(coef(summary(fit))[, c(1, 2, 4)])

one <- y ~ x + kind | d1 ~ z1 + z2
two <- y ~ x | firm + year | d1 + d2 ~ z1 + z2 + z3
options(survey.lonely.psu = "adjust")
nested <- svydesign(~psu, strata = ~stratum, weights = ~w, data = d, nest = TRUE)
untreated <- feols(outcome ~ x | firm + year, d[!d$treated, ], weights = ~w, fixef.rm = "none")
effects <- transform(d, effect = outcome - predict(untreated, d))
effects <- effects[effects$treated == 1 & !is.na(effects$effect), ]
imputed <- mice(transform(d[c("y", "x", "incomplete", "sort", "z1", "z2")], sort = factor(sort)), m = 400, maxit = 10, printFlag = FALSE)
pooled <- pool(with(imputed, lm(y ~ x + incomplete + sort)))$pooled

values <- list(
  classical = from_fixest(feols(one, d, vcov = "iid")),
  hc1 = from_fixest(feols(one, d, vcov = "hetero", weights = ~w)),
  hc3 = from_estimatr(iv_robust(y ~ x + d1 | x + z1 + z2, d, se_type = "HC3")),
  cr2 = from_estimatr(iv_robust(y ~ x + d1 | x + z1 + z2, d, clusters = firm, se_type = "CR2")),
  cr1 = from_fixest(feols(two, d, cluster = ~firm, weights = ~w)),
  two_way = from_fixest(feols(two, d, cluster = ~firm + year)),
  driscoll_kraay = from_fixest(feols(one, d, vcov = DK(2) ~ year, ssc = ssc(K.adj = FALSE, G.adj = FALSE))),
  first_stage = from_fixest(feols(d1 ~ x + kind + z1 + z2, d, vcov = "hetero", weights = ~w)),
  first_stage_f = unname(fitstat(feols(one, d), "ivf")[[1]]$stat),
  r_squared = iv_robust(y ~ x + kind + d1 | x + kind + z1 + z2, d)$r.squared,
  survey_nested = from_survey(svyglm(y ~ x + kind, nested)),
  survey_domain = from_survey(svyglm(y ~ x + incomplete, subset(nested, kind == "a" & year > 2005))),
  survey_stratified = from_survey(svyglm(y ~ x, subset(svydesign(~1, strata = ~stratum, weights = ~w, data = d), z1 > 0))),
  survey_unstratified = from_survey(svyglm(y ~ x, svydesign(~firm, weights = ~w, data = d))),
  survey_joint_p_value = as.numeric(regTermTest(svyglm(y ~ x + kind, nested), ~kind)$p),
  treatment_effect = weighted.mean(effects$effect, effects$w),
  mice = tabulate(data.frame(pooled$estimate, sqrt(pooled$t), sqrt(pooled$b), pooled$fmi, row.names = pooled$term),
                  c("estimate", "std_error", "between_sd", "missing_information"))
)
write_json(values, "designs_values.json", auto_unbox = TRUE, digits = NA, pretty = TRUE)
