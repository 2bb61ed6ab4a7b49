# The change in maximal oxygen uptake of 12 men after running (0) or step aerobics (1).
# From Kuehl (2000), Design of Experiments, as used in Hoff (2009), chapter 9.
y <- c(-0.87, -10.74, -3.27, -1.97, 7.5, -7.25, 17.05, 4.96, 10.4, 11.05, 0.26, 2.51)
aerobics <- c(0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1)
age <- c(23, 22, 22, 25, 27, 20, 31, 23, 27, 28, 22, 24)
