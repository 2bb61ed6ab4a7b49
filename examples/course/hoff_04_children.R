# The numbers of children of 111 women aged 40 with no bachelor's degree. From the General Social
# Survey of the 1990s (NORC), as charted in Hoff (2009), figure 3.9.
y <- rep(0:6, times = c(20, 19, 38, 20, 10, 2, 2))
