"""A fit on MLX arrays, exactly and by gradient descent. It needs the mlx extra. The data is generated."""

import mlx.core as mx

import fitline

mx.random.seed(0)
X = 100 + mx.random.normal((100_000, 3))
y = X @ mx.array([1.0, -2.0, 0.5]) + mx.random.normal((100_000,))

for estimator in (fitline.LinearRegression(), fitline.GradientDescentRegressor()):
    estimator.fit(X, y)
    print(estimator, estimator.coef_.round(2), estimator.predict(X[:2]))
