package embedded

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/labstack/echo/v4"
	uiconfig "github.com/temporalio/ui-server/v2/server/config"
	"github.com/temporalio/ui-server/v2/server/route"
	"github.com/temporalio/ui-server/v2/ui"

	"github.com/serin-rollouts/serin/internal/home"
)

// serveUI returns the link, whose path is the secret. A cookie would not do: browsers send those to every port of a host.
// The UI's own server is not used, as it would listen with nothing in front of it. This one ends with the process.
func serveUI(h home.Home, at addresses) (link string, _ error) {
	secret := "/" + strings.ToLower(rand.Text())
	pages, err := newUI(h, at, secret)
	if err != nil {
		return "", fmt.Errorf("set up Temporal's UI: %w", err)
	}
	listener, err := net.Listen("tcp", at.ui.String())
	if err != nil {
		return "", fmt.Errorf("start Temporal's UI: %w", err)
	}
	server := &http.Server{Handler: requireSecretPath(secret, pages), ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // rollouts go on without it
	return "http://" + at.ui.String() + secret, nil
}

func requireSecretPath(secret string, pages http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if given := r.URL.Path[:min(len(r.URL.Path), len(secret))]; subtle.ConstantTimeCompare([]byte(given), []byte(secret)) != 1 {
			http.Error(w, "This needs the link that `serin ui` gives.", http.StatusForbidden)
			return
		}
		// These keep the link from leaving the browser.
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Content-Security-Policy", "default-src 'self' 'unsafe-inline' data: blob:; frame-ancestors 'self'")
		pages.ServeHTTP(w, r)
	})
}

func newUI(h home.Home, at addresses, prefix string) (http.Handler, error) {
	key, err := os.ReadFile(h.Key())
	if err != nil {
		return nil, err
	}
	pem := base64.StdEncoding.EncodeToString(key)
	settings, err := uiconfig.NewConfigProviderWithRefresh(&uiconfig.Config{
		TemporalGRPCAddress: at.frontend.String(), PublicPath: prefix, EnableUI: true, DefaultNamespace: home.TemporalNamespace,
		DisableNewsFetch: true, // the browser would call Temporal's makers
		TLS:              uiconfig.TLS{CaData: pem, CertData: pem, KeyData: pem, ServerName: "localhost", EnableHostVerification: true},
	})
	if err != nil {
		return nil, err
	}
	assets, err := ui.Assets()
	if err == nil {
		assets, err = fs.Sub(assets, "local")
	}
	if err != nil {
		return nil, err
	}
	pages := echo.New()
	pages.Pre(route.PublicPath(prefix))
	route.SetRenderRoute(pages, prefix)
	if err := route.SetAPIRoutes(pages, settings, nil); err != nil {
		return nil, err
	}
	log.SetOutput(io.Discard) // it warns that it drops its own policy under a prefix; requireSecretPath sets one
	return pages, route.SetUIRoutes(pages, prefix, assets)
}
