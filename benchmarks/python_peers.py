"""The learners of other Python libraries, each in its fastest set-up. They take a `peers.Job`."""

from importlib import import_module

import numpy as np
from sklearn.linear_model import ElasticNetCV, LogisticRegressionCV
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import PredefinedSplit

from beatnull.estimators.cox import compute_held_out_deviance
from beatnull.study.fold import N_COMPONENTS
from beatnull.study.kinds.survival import SURVIVAL, risk_sets


def run_forest(library, job):
    """Grow a forest."""
    ensemble = import_module(f"{library}.ensemble")
    options = {"n_estimators": job.hyperparameters.trees, "random_state": 0}
    if job.kind == SURVIVAL:
        model = ensemble.RandomSurvivalForest(low_memory=True, **options)
        return model.fit(job.X, _to_survival_array(job.y)).predict(job.test)
    if job.kind.is_continuous:
        # Four distinct samples give trees of the size that R's five draws give.
        model = ensemble.RandomForestRegressor(max_features=1 / 3, min_samples_split=4, **options)
    else:
        model = ensemble.RandomForestClassifier(**options)
    return model.fit(job.X, job.y).predict(job.test)


def run_svm(library, job):
    """Tune a machine on a kernel that is computed once, without the overhead of a grid search."""
    machines, (X, test), y = import_module(f"{library}.svm"), _standardise_job(job), job.y
    kernel, centre, unit = rbf_kernel(X), 0, 1
    if job.kind.is_continuous:
        centre, unit = y.mean(), y.std()
        grid = [machines.SVR(kernel="precomputed", epsilon=epsilon) for epsilon in (0.1, 0.2)]
    else:
        costs = np.array([4, 8, 16]) * len(set(y)) / len(y)  # "balanced" is that much larger
        grid = [
            machines.SVC(kernel="precomputed", C=cost, class_weight="balanced") for cost in costs
        ]
    y = (y - centre) / unit

    def compute_loss(machine):
        residuals = np.zeros(len(y))
        for train, held_out in _iter_splits(job):
            machine.fit(kernel[np.ix_(train, train)], y[train])
            residuals[held_out] = machine.predict(kernel[np.ix_(held_out, train)]) - y[held_out]
        return np.square(residuals).sum() if job.kind.is_continuous else np.count_nonzero(residuals)

    return min(grid, key=compute_loss).fit(kernel, y).predict(rbf_kernel(test, X)) * unit + centre


def run_elastic_net(library, job):
    """Cross-validate a path."""
    if job.kind == SURVIVAL:
        return _fit_cox_path(job, l1_ratio=0.5)
    X, test = _standardise_job(job)
    options = {"l1_ratio": 0.5, "eps": 0.01, "cv": PredefinedSplit(job.inner_folds)}
    if library == "sklearn":
        return (
            ElasticNetCV(alphas=job.hyperparameters.penalties, **options)
            .fit(X, job.y)
            .predict(test)
        )
    y, penalties = job.y - job.y.mean(), 2 * _compute_penalties(X, job.y, job)

    def fit_path(rows):
        X_train = np.asfortranarray(X[rows])
        if library == "celer":
            return import_module("celer").celer_path(
                X_train, y[rows], "lasso", alphas=penalties, l1_ratio=0.5, tol=1e-4
            )[1]
        return (
            import_module("skglm")
            .ElasticNet(l1_ratio=0.5, fit_intercept=False)
            .path(X_train, y[rows], penalties)[1]
        )

    losses = sum(
        np.square(X[held_out] @ fit_path(train) - y[held_out, None]).sum(axis=0)
        for train, held_out in _iter_splits(job)
    )
    return test @ fit_path(slice(None))[:, losses.argmin()] + job.y.mean()


def run_l1_logistic(library, job):
    """Cross-validate a path."""
    (X, test), y = _standardise_job(job), job.y
    penalties = _compute_penalties(X, y, job)
    if library == "sklearn":
        model = LogisticRegressionCV(
            Cs=1 / (len(y) * penalties),
            l1_ratios=[1],
            solver="liblinear",
            cv=PredefinedSplit(job.inner_folds),
            scoring="neg_log_loss",
            use_legacy_attributes=False,
        )
        return model.fit(X, y).predict(test)

    def fit_path(rows):
        X_train, signs = np.asfortranarray(X[rows]), 2 * y[rows] - 1
        return import_module("celer").celer_path(
            X_train, signs, "logreg", alphas=penalties * len(X_train), tol=1e-4
        )[1]

    losses = sum(
        np.logaddexp(0, (1 - 2 * y[held_out, None]) * (X[held_out] @ fit_path(train))).sum(axis=0)
        for train, held_out in _iter_splits(job)
    )
    return 1.0 * (test @ fit_path(slice(None))[:, losses.argmin()] > 0)


def run_pca(library, job):
    """Project on the leading components."""
    model = import_module(f"{library}.decomposition").PCA(N_COMPONENTS, random_state=0)
    return model.fit(job.X).transform(job.test)


def _fit_cox_path(job, l1_ratio):
    (X, test), y = _standardise_job(job), _to_survival_array(job.y)
    Coxnet = import_module("sksurv.linear_model").CoxnetSurvivalAnalysis
    whole = Coxnet(
        l1_ratio=l1_ratio, n_alphas=job.hyperparameters.penalties, alpha_min_ratio=0.01
    ).fit(X, y)
    losses = []
    for train, held_out in _iter_splits(job):
        predictors = (
            X @ Coxnet(l1_ratio=l1_ratio, alphas=whole.alphas_).fit(X[train], y[train]).coef_
        )
        weights = np.ones(predictors.shape)
        weights[held_out] = 0
        losses.append(compute_held_out_deviance(predictors, risk_sets(job.y), weights))
    shortest = min(map(len, losses))
    return (
        test
        @ whole.coef_[
            :, np.sum([fold_losses[:shortest] for fold_losses in losses], axis=0).argmin()
        ]
    )


def _standardise_job(job):
    means, spreads = job.X.mean(axis=0), job.X.std(axis=0)
    return (job.X - means) / spreads, (job.test - means) / spreads


def _iter_splits(job):
    return PredefinedSplit(job.inner_folds).split()


def _compute_penalties(X, y, job):
    return (
        np.abs((y - y.mean()) @ X).max()
        / len(y)
        * np.geomspace(1, 0.01, job.hyperparameters.penalties)
    )


def _to_survival_array(y):
    return np.rec.fromarrays([y > 0, np.abs(y)], dtype=[("event", bool), ("time", float)])
