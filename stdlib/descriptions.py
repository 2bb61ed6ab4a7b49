"""What each built-in function does, for help and for the manual. Aliases are listed elsewhere."""

FUNCTION_GROUPS: dict[str, dict[str, str]] = {
    "Element by element": {
        "abs(x)": "The absolute value",
        "exp(x)": "e to the power x",
        "expm1(x)": "exp(x) - 1, accurate near 0",
        "log(x)": "The natural logarithm",
        "log10(x)": "The logarithm to base 10",
        "log1p(x)": "log(1 + x), accurate near 0",
        "log1mexp(x)": "log(1 - exp(x)) for x of 0 or less, accurate at both ends",
        "logaddexp(a, b)": "log(exp(a) + exp(b)), without overflow",
        "sqrt(x)": "The square root",
        "pow(x, power)": "x^power",
        "cube(x)": "x^3",
        "lgamma(x)": "The log of the gamma function, for x above 0",
        "logfact(x)": "The log of x factorial",
        "gammap(a, x)": "The regularised lower incomplete gamma function",
        "besselK(x, nu)": "The modified Bessel function of the second kind",
        "floor(x)": "The whole number at or below x",
        "ceiling(x)": "The whole number at or above x",
        "trunc(x)": "The whole part, towards 0",
        "round(x)": "The nearest whole number. A half goes up, or in NIMBLE away from 0",
        "step(x)": "1 if x >= 0, and otherwise 0",
        "equals(a, b)": "1 if a and b are equal but for rounding, and otherwise 0",
        "ifelse(condition, yes, no)": "yes where the condition is not 0, and no where it is",
        "pmin(a, b)": "The smaller of each pair",
        "pmax(a, b)": "The larger of each pair",
    },
    "Links": {
        "logit(p)": "log(p / (1 - p))",
        "ilogit(x)": "1 / (1 + exp(-x)), the inverse of logit",
        "probit(x)": "The standard normal quantile",
        "phi(x)": "The standard normal CDF, the inverse of probit",
        "cloglog(p)": "log(-log(1 - p))",
        "icloglog(x)": "1 - exp(-exp(x)), the inverse of cloglog",
    },
    "Angles": {
        f"{inverse}{name}{hyperbolic}(x)": " ".join(
            ["The", *["inverse"] * len(inverse), *["hyperbolic"] * len(hyperbolic), title]
        )
        for hyperbolic in ("", "h")
        for inverse in ("", "a")
        for name, title in (("sin", "sine"), ("cos", "cosine"), ("tan", "tangent"))
    },
    "Vectors": {
        "c(x, ...)": "All the arguments' elements as one vector, column by column",
        "rep(x, times)": (
            "x repeated whole, or each element by its own count. "
            "It also takes R's each and length.out"
        ),
        "seq(from, ...)": "Evenly spaced numbers, with R's to, by and length.out",
        "cumsum(x)": "The sum of the elements up to each",
        "cumprod(x)": "The product of the elements up to each",
        "length(x)": "The number of elements",
        "dim(x)": "The size of each axis",
        "sum(x, ...)": "The sum of all the elements",
        "prod(x, ...)": "The product of all the elements",
        "min(x, ...)": "The least of all the elements",
        "max(x, ...)": "The greatest of all the elements",
        "mean(x)": "The mean of the elements",
        "sd(x)": "Their standard deviation, with n - 1 as the divisor",
        "var(x)": "The square of sd(x)",
        "any(x)": "1 if some element is not 0, and otherwise 0",
        "all(x)": "1 if no element is 0, and otherwise 0",
        "stick_breaking(v)": "Weights that sum to 1, from the share of the rest that each takes",
        "inprod(a, b)": "The sum of a * b",
        "sort(v)": "The elements in increasing order",
        "order(v)": "The indices that sort v",
        "rank(v)": "Each element's rank. rank(v, s) counts the elements that are at most v[s]",
        "ranked(v, s)": "The element of rank s",
        "interp.lin(x, xs, ys)": (
            "The line through the points (xs, ys), at x. "
            "Outside them it is constant, or in OpenBUGS extrapolated"
        ),
    },
    "Matrices": {
        "matrix(data, ...)": "The values as a matrix, with R's nrow, ncol and byrow",
        "cbind(x, ...)": "The matrix that has these vectors, or these matrices, as its columns",
        "rbind(x, ...)": "The same, as its rows",
        "t(A)": "The transpose",
        "asRow(v)": "A vector as a matrix of one row",
        "asCol(v)": "A vector as a matrix of one column",
        "diag(x)": "A matrix's diagonal, a vector's diagonal matrix, or the identity of size x",
        "inverse(A)": "The inverse",
        "logdet(A)": "The log determinant of a symmetric positive definite matrix",
        "chol(A)": "The upper Cholesky factor",
        "solve(A, b)": "The x for which A %*% x is b",
        "forwardsolve(L, b)": "solve, with the lower triangle of L",
        "backsolve(U, b)": "solve, with the upper triangle of U",
        "mexp(A)": "The matrix exponential",
        "eigen.vals(A)": "The eigenvalues of a symmetric matrix, from the least",
        "eigen.values(A)": (
            "R's eigen(A)$values, which works too: the largest first, by modulus unless A is "
            "symmetric. A complex one is undefined"
        ),
        "eigen.vectors(A)": (
            "R's eigen(A)$vectors, which works too. Each column has length 1, and its largest "
            "element is positive"
        ),
        "min.bound(C, adj, num, M)": "The least gamma that car.proper allows",
        "max.bound(C, adj, num, M)": "The greatest gamma that car.proper allows",
    },
    "Nodes": {
        "cut(x)": "x, with no information flowing back to it",
        "density(y, x)": "The density at x of the node y's distribution",
        "cumulative(y, x)": "The CDF at x of the node y's distribution",
        "deviance(y, x)": "-2 times the log density at x of the node y's distribution",
        "replicate.post(y)": "A new draw from the node y's distribution, given its parents",
        "replicate.prior(y)": "The same, with y's ancestors drawn anew from their priors",
        "post.p.value(y)": "1 if replicate.post(y) is below y, and otherwise 0",
        "prior.p.value(y)": "1 if replicate.prior(y) is below y, and otherwise 0",
    },
}

# The prefix takes the place of the distribution's d.
LAW_FUNCTIONS = {
    "d": ("x", "The density at x"),
    "p": ("x", "The probability of x or less"),
    "q": ("p", "The least value whose CDF reaches p"),
    "logdensity.": ("x", "The log density at x"),
    "logcdf.": ("x", "The log probability of x or less, accurate in the tail"),
    "logsf.": ("x", "The log probability of more than x, accurate in the tail"),
    "pdf.": ("x", "The density at x"),
    "cdf.": ("x", "The probability of x or less"),
    "dev.": ("x", "-2 times the log density at x"),
    "random.": ("", "A random draw"),
}
