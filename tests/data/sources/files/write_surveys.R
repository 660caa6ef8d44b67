# Writes the survey.* files with R's haven, in the working folder. The data is invented.
library(haven)
tenure <- c(Owns = 1, Mortgage = 2, Rents = 10)
survey <- data.frame(income = c(31.5, 42.25, NA, 27, 55.125), born = as.Date("1970-01-01") + c(1, 2, 3, NA, -5))
attr(survey$income, "label") <- "Yearly income"
write_xpt(survey, "survey.xpt")
write_sas(survey, "survey.sas7bdat")

survey$rooms <- labelled(c(1, 2, 3, 4, 5), c("5 or more" = 5))
survey$town <- c("Zürich", "Genève", "Zürich", "", "Bern")
survey$tenure <- labelled(c(10, 1, tagged_na("a"), 2, 1), c(tenure, Refused = tagged_na("a")), label = "Housing tenure")
write_dta(survey, "survey.dta")

survey$tenure <- labelled_spss(c(10, 1, 99, 2, 1), c(tenure, Refused = 99), na_values = 99, label = "Housing tenure")
survey$income <- labelled_spss(c(31.5, 42.25, -8, 27, 55.125), na_range = c(-9, -1), label = "Yearly income")
write_sav(survey, "survey.sav")
write_sav(survey, "survey.zsav", compress = "zsav")
