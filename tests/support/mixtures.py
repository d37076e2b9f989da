"""Sample data for the mixtures, and their maths written the slow, obvious way."""

import numpy as np
from scipy import integrate, special, stats


def clustered(n, p, n_clusters=3, seed=0, missing=0.0, apart=6.0):
    """Correlated clusters whose shares follow the hour, and each row's hour."""
    random = np.random.default_rng(seed)
    slots = random.integers(24, size=n)
    labels = np.where(random.random(n) < 0.5, slots * n_clusters // 24, random.integers(n_clusters, size=n))
    shapes = np.eye(p) + random.normal(size=(n_clusters, p, p)) * 0.4 / np.sqrt(p)
    X = np.einsum("nij,nj->ni", shapes[labels], random.normal(size=(n, p))) + labels[:, None] * apart
    X[random.random(X.shape) < missing] = np.nan
    return X, slots


def parameters(model, slot):
    """One slot's weights, means and covariances."""
    weights = model.weights_[slot] if model.uses_slots else model.weights_
    if model.own_components:
        return weights, model.means_[slot], model.covariances_[slot]
    return weights, model.means_, model.covariances_


def log_joint(model, x, slot):
    """log α f(x) for each component, over the observed KPIs."""
    weights, means, covariances = parameters(model, slot)
    seen, nu = ~np.isnan(x), model.degrees_of_freedom
    terms = np.log(weights)
    for k in range(len(weights) if seen.any() else 0):
        marginal = means[k][seen], covariances[k][np.ix_(seen, seen)]
        terms[k] += (stats.multivariate_t(*marginal, df=nu) if nu else stats.multivariate_normal(*marginal)).logpdf(
            x[seen]
        )
    return terms


def trimming(size, nu):
    """The bound on the squared distance, and the mean weighted squared distance within it, per dimension."""
    distances = stats.f(size, nu, scale=size) if nu else stats.chi2(size)
    bound = distances.ppf(0.9973)
    weighted, _ = integrate.quad(lambda d: d * ((nu + size) / (nu + d) if nu else 1) * distances.pdf(d), 0, bound)
    return bound, weighted / 0.9973 / size


def em_step(model, X, slots):
    """The next weights (slots, K), means (groups, K, p) and covariances, one row and component at a time."""
    n_components, p, nu = model.n_components_, X.shape[1], model.degrees_of_freedom
    n_slots = len(model.weights_) if model.uses_slots else 1
    n_groups = n_slots if model.own_components else 1
    limits = {size: trimming(size, nu) if model.trim else (np.inf, 1) for size in range(1, p + 1)}
    counts, terms = np.zeros((n_slots, n_components)), {}
    for x, slot in zip(X, slots % n_slots, strict=True):
        seen = ~np.isnan(x)
        if not seen.any():
            continue
        bound, kept_scatter = limits[seen.sum()]
        shares, row, distances = special.softmax(log_joint(model, x, slot)), [], []
        for share, mean, covariance in zip(shares, *parameters(model, slot)[1:], strict=True):
            inverse, residual = np.linalg.inv(covariance[np.ix_(seen, seen)]), (x - mean)[seen]
            distances.append(residual @ inverse @ residual)
            weight = ((nu + seen.sum()) / (nu + distances[-1]) if nu else 1) / kept_scatter
            regression = covariance[:, seen] @ inverse
            row.append((share, weight, mean + regression @ residual, covariance - regression @ covariance[seen]))
        if min(distances) < bound:
            counts[slot] += shares
            for k, term in enumerate(row):
                terms.setdefault((slot % n_groups, k), []).append(term)
    means, covariances = np.zeros((n_groups, n_components, p)), np.zeros((n_groups, n_components, p, p))
    for index, rows in terms.items():
        means[index] = sum(r * u * x for r, u, x, _ in rows) / sum(r * u for r, u, _, _ in rows)
        scatter = sum(r * (u * np.outer(x - means[index], x - means[index]) + rest) for r, u, x, rest in rows)
        covariances[index] = scatter / sum(r for r, *_ in rows)
    counts += 0.1 * counts.sum(axis=0) / counts.sum()
    return counts / counts.sum(axis=1, keepdims=True), means, covariances
