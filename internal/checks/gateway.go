package checks

import (
	"cmp"
	"context"

	"github.com/serin-rollouts/serin/internal/metrics"
	"github.com/serin-rollouts/serin/spec"
)

func findGateway(ctx context.Context, p *Planner, check spec.GatewayCheck) (*metrics.Gateway, *absence) {
	if p.prometheus == nil {
		return nil, &absence{why: "there is no Prometheus to ask", fix: "give --prometheus URL, of one that scrapes Traefik, Istio or Linkerd"}
	}
	sides := metrics.Sides{Namespace: p.Variables.Namespace, Stable: p.Variables.Deployment, Canary: p.Variables.Canary, Services: p.Routed}
	found, err := p.prometheus.FindGateway(ctx, sides, check)
	switch {
	case err != nil:
		return nil, couldNot("look for a gateway's series", err, "check the Prometheus")
	case found != nil:
		return found, nil
	case check.Requests != "":
		return nil, &absence{why: "Prometheus has no series of " + check.Requests + " for stable", fix: "check `label` and `stable`"}
	}
	fix := "name them as in `checks: [{gateway: {requests: NAME, label: LABEL, canary: PATTERN, stable: PATTERN}}]`"
	if len(p.Routed) == 0 {
		fix = "give --traffic route if that is Traefik, or " + fix
	}
	return nil, &absence{why: "Prometheus has no series of a gateway or a mesh that tell the sides apart", fix: fix}
}

// planGateway adds no check if the gateway is the primary source, since the other checks then judge its series.
func planGateway(_ context.Context, p *builtInPlanner) {
	p.gatewayCheck.BestEffort = true // only the primary source gives proof
	if p.plan.Primary != FromGateway && p.add(p.gatewayCheck, "A gateway's or a mesh's series are", p.noGateway) {
		p.note("What users get is compared too, by %s of %s in Prometheus", p.plan.Gateway.Family.Requests, p.plan.Gateway.Name)
	}
}

func openGateway(e *env, indexes []int) reader {
	gateway := e.plan.Gateway
	return &counterReader{
		env: e, source: FromGateway, indexes: indexes, where: "of " + gateway.Name + " in Prometheus",
		from:     metrics.GatewayQuerier{Prometheus: e.prometheus, Gateway: *gateway, Counter: gateway.Family.Counter(), Promoted: e.plan.Baking},
		interval: cmp.Or(gateway.Interval, unknownInterval),
	}
}

func judgeGateway(c requestStats, r result) {
	showTotals(r, c.Errors.Total)
	at := "at " + c.plan.Gateway.Name + ", "
	switch numbers := at + errorShare(c).describe(c.Errors.Total); {
	case c.Harmful():
		r.fail(at + c.describeHarm())
	case c.Doubtful():
		r.doubt(numbers + lookingAgain)
	case c.Mean.Doubtful():
		r.doubt(at + describeMeans(c, c.Mean.Latest()) + "; watching whether that lasts")
	case c.Errors.Total.Canary.Requests == 0:
		r.waive(c.plan.Gateway.Name + " has counted no canary request")
	default:
		r.pass(numbers)
	}
}
