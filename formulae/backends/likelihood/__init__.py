"""Models fitted by maximum likelihood: GLMs, the negative binomial and the multinomial logit."""
