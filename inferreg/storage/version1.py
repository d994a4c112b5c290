"""Files of format version 1, which named a class for each kind of fit and result."""

from typing import Any

import numpy as np

from inferreg.core.parameters import ONE_PREDICTOR, ParameterBlock
from inferreg.storage import layout
from inferreg.storage.decoder import Decoder

_RESULTS = {
    **dict.fromkeys(("linear-results", "absorbed-results", "gls-results"), "least-squares"),
    **dict.fromkeys(("glm-results", "binomial-results"), "glm"),
    **dict.fromkeys(("gam-results", "binomial-gam-results"), "gam"),
    **dict.fromkeys(("penalised-results", "binomial-penalised-results"), "penalised"),
    **dict.fromkeys(("ridge-results", "binomial-ridge-results"), "ridge"),
    "multinomial-results": "multinomial-logit",
    "quantile-results": "quantile",
    "quantile-process": "quantile-process",
    "robust-results": "robust",
}
_RENAMED = {"absorbed-factors": "factors", "debiased-results": "debiased"}
_DISSOLVED = ("fit", "sweep", "reduced-bias-covariance")


class Version1(Decoder):
    """Reads the records of fits and results as dicts, and sorts their fields by concept."""

    def decode(self, data: Any) -> Any:
        match data:
            case {"type": "model", "parts": [schema]}:
                return self.decode(schema)
        return super().decode(data)

    def record(self, concept: str, fields: dict[str, Any]) -> Any:
        if concept in _RESULTS:
            return self._result(_RESULTS[concept], fields.pop("fit"), fields)
        if concept in _DISSOLVED or concept.endswith("-fit"):
            return fields
        return super().record(_RENAMED.get(concept, concept), fields)

    def _result(self, concept: str, fit: dict[str, Any], own: dict[str, Any]) -> Any:
        schema = own["model"]
        fit = {"blocks": ONE_PREDICTOR, "constant": schema.coding.constant} | fit
        response = self.record("identity", {})
        if "family" in fit:
            response = self.record("inverse-link-map", {"family": fit["family"]})
        if concept == "multinomial-logit":
            classes, size = schema.responses[0].levels, len(schema.shift)
            response = self.record("softmax", {"classes": len(classes)})
            fit["basis"] = fit["columns"]["root"]
            fit["blocks"] = tuple(
                ParameterBlock(each, k * size, (k + 1) * size) for k, each in enumerate(classes[1:])
            )
        if concept == "quantile-process":
            for new, old in {"quantiles": "q", "thetas": "theta", "estimates": "params"}.items():
                fit[new] = np.array([each[old] for each in own["fits"]]).T
        covariance = {key: own[key] for key in ("covariance",) if key in own}
        if isinstance(own.get("covariance"), dict):
            loadings = {"loadings": fit["coordinates"].to_user(fit["root"])}
            covariance["covariance"] = self.record(
                "satterthwaite-covariance", own["covariance"] | loadings
            )
        statistics = {name.lstrip("_"): value for name, value in own.items()}
        # The null model was not refitted, and what followed from the deviances stays as it was.
        statistics |= {"refitted_llnull": None, "covariance_factor": own.get("_spread")}
        methods = {"glm": {"firth": own.get("method") == "Firth"}, "gam": {"with_mean": False}}
        return self.result(
            concept,
            own["model_name"],
            formula=schema,
            parameters={name: fit[name] for name in layout.PARAMETERS},
            response=response,
            projection=self._projection(fit),
            details=fit | own | methods.get(concept, {}),
            statistics=statistics,
            **covariance,
        )

    def _projection(self, fit: dict[str, Any]) -> Any:
        if "coding" in fit:
            return self.record("whitening", {"log_determinant": fit["log_weights"] / 2})
        if "sweep" not in fit:
            return self.record("unprojected", {})
        sweep, rank = fit["sweep"], round(fit["nobs"] - fit["df_resid"]) - fit["root"].shape[1]
        return self.record(
            "absorbed-effects",
            {name: sweep[name] for name in ("factors", "shift", "y_shift")}
            | {name: fit[name] for name in ("effects", "free_effects", "sizes", "n_singletons")}
            | {"null_effects": fit["null"].T @ sweep["table"][:, :-1].T, "rank": rank},
        )
