package routing

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestGatewayAPIsRoutesComeFirstAmongTheMeaningsOfAName(t *testing.T) {
	for name, want := range map[string]string{
		"shop": "[[HTTPRoute prod/shop] [GRPCRoute prod/shop] " +
			"[VirtualService prod/shop Ingress prod/shop IngressRoute prod/shop TraefikService prod/shop]]",
		"ingress/shop":             "[[HTTPRoute ingress/shop] [GRPCRoute ingress/shop] [Ingress prod/shop]]",
		"Ingress/shop":             "[[Ingress prod/shop]]",
		"grpcroute/shop":           "[[GRPCRoute prod/shop]]",
		"virtualservice/edge/shop": "[[VirtualService edge/shop]]",
	} {
		assert.Equal(t, want, fmt.Sprint(meanings(name, "prod")), name)
	}
}
