package checks

import (
	"cmp"
	"context"

	"github.com/serin-rollouts/serin/internal/metrics"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

func (p *Planner) findGateway(ctx context.Context, check spec.GatewayCheck) (*metrics.Gateway, *absence) {
	if p.prometheus == nil {
		return nil, &absence{
			why: "there is no Prometheus to ask",
			fix: "give --prometheus URL, of one that scrapes Traefik, Istio or Linkerd",
		}
	}
	sides := metrics.Sides{Namespace: p.Variables.Namespace, Stable: p.Variables.Deployment, Canary: p.Variables.Canary, Services: p.Routed}
	found, err := p.prometheus.FindGateway(ctx, sides, check)
	switch {
	case err != nil:
		why := "Serin could not look for a gateway's series (" + words.Line(err.Error(), longestMessage) + ")"
		return nil, &absence{why: why, fix: "check the Prometheus", unseen: true}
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

func openGateway(r *Runner, places []int) reader {
	gateway := r.plan.Gateway
	return &counterReader{
		runner: r, source: FromGateway, places: places, where: "of " + gateway.Name + " in Prometheus",
		from:     metrics.GatewayQuerier{Prometheus: r.prometheus, Gateway: *gateway, Counter: gateway.Family.Counter()},
		interval: cmp.Or(gateway.Interval, unknownInterval),
		afterwards: func() {
			// As the primary source it has no check of its own.
			if place := r.plan.placeOf(spec.CheckGateway); place >= 0 {
				weighGateway(r.counted(FromGateway), r.result(place))
			}
		},
	}
}

func weighGateway(c counted, r result) {
	if r.failed() {
		return
	}
	showTotals(r, c.Errors.Total)
	at := "at " + c.plan.Gateway.Name + ", "
	switch numbers := at + c.errors().describe(c.Errors.Total); {
	case c.Harmful():
		r.fail(at + c.describeHarm())
	case c.Doubtful():
		r.doubt(numbers + lookingAgain)
	case c.Mean.Doubtful():
		r.doubt(at + c.describeMeans(c.Mean.Lately()) + "; watching whether that lasts")
	case c.Errors.Total.Canary.Requests == 0:
		r.waive(c.plan.Gateway.Name + " has counted no canary request")
	default:
		r.pass(numbers)
	}
}
