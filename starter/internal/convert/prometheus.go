package convert

import (
	"maps"
	"slices"
	"strings"

	"github.com/serin-rollouts/serin/spec"
)

// The variables from which a converted rollout reads its login.
const (
	tokenVariable    = variablePrefix + "TOKEN"
	passwordVariable = variablePrefix + "PASSWORD"
	variablePrefix   = "PROMETHEUS_"
)

// Server is a Prometheus as the source names it. The values of its login and its headers are only compared, and never printed.
type Server struct {
	At                 Place
	Address            string
	Username, Password string
	// Token is the token, or whatever names it.
	Token   string
	Headers map[string]string
}

func (s Server) isSameAs(other Server) bool {
	sameLogin := s.Username == other.Username && s.Password == other.Password && s.Token == other.Token
	return strings.TrimSuffix(s.Address, "/") == strings.TrimSuffix(other.Address, "/") && sameLogin && maps.Equal(s.Headers, other.Headers)
}

// UsePrometheus sets where the queries go. It refuses a second server, as a query to the wrong one might pass on other data.
func (c *Conversion) UsePrometheus(server Server) {
	if server.Address == "" {
		c.Refuse(server.At, "only the controller knows which Prometheus this asks: write its address here")
		return
	}
	server.Address = c.Plain(server.At, server.Address)
	c.Host(server.At, server.Address)
	switch {
	case c.server == nil:
		c.server, c.Request.Prometheus = &server, c.prometheus(server)
	case !c.server.isSameAs(server):
		first := c.server.At.problem("")
		c.Refuse(server.At, "a rollout asks one Prometheus, and this has another address, login or header than the one at %s:%d: "+
			"use one that has all the series", first.File, first.Line)
	}
}

func (c *Conversion) prometheus(server Server) *spec.Prometheus {
	prometheus := &spec.Prometheus{URL: server.Address, Headers: map[string]spec.Secret{}}
	fromVariable := func(what, variable string) spec.Secret {
		c.Note(server.At, "%s is not copied: put it in the variable %s when you run Serin", what, variable)
		return spec.Secret{Env: variable}
	}
	if server.Username != "" {
		prometheus.BasicAuth = &spec.BasicAuth{Username: server.Username, Password: fromVariable("the password", passwordVariable)}
	}
	if server.Token != "" {
		prometheus.BearerToken = new(fromVariable("the bearer token", tokenVariable))
	}
	for _, name := range slices.Sorted(maps.Keys(server.Headers)) {
		// The API server, through which Serin reaches a Service, would not pass on a token that is given as a header.
		if strings.EqualFold(name, "Authorization") && strings.HasPrefix(server.Headers[name], "Bearer ") {
			prometheus.BearerToken = new(fromVariable("the bearer token", tokenVariable))
			continue
		}
		variable := variablePrefix + strings.ToUpper(notInName.ReplaceAllString(strings.ToLower(name), "_"))
		prometheus.Headers[name] = fromVariable("the value of header "+name, variable)
	}
	return prometheus
}
