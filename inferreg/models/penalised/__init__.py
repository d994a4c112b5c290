"""Ridge, lasso and the elastic net.

Everything here minimises half of the user's objective, in the coefficients θ of the shifted
columns: deviance/2 + Σ l1ⱼ|θⱼ| + Σ l2ⱼθⱼ²/2. Columns are never rescaled: standardising only
changes l1 and l2. A *score* is the slope of −deviance/2, which for least squares is ZᵀW(y − Zθ).
"""
