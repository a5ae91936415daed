package home

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"go.temporal.io/sdk/converter"

	"github.com/serin-rollouts/serin/internal/seal"
)

// Key is the path of the home's certificate and its key. Server and clients all use that one, and trust no other.
func (h Home) Key() string { return h.path("tls.pem") }

// TLS suits both ends of a connection.
func (h Home) TLS() (*tls.Config, error) {
	pair, err := tls.LoadX509KeyPair(h.Key(), h.Key())
	if err != nil {
		return nil, fmt.Errorf("read %s (%w): stop the server and remove that file, and a new one is made", h.Key(), err)
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(pair.Leaf)
	return &tls.Config{
		Certificates: []tls.Certificate{pair}, RootCAs: trusted, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert,
		ServerName: "localhost", MinVersion: tls.VersionTLS13, NextProtos: []string{"h2"},
	}, nil
}

func (h Home) dataKey() string { return h.path("data.key") }

// Codec encrypts with the home's own key. A running server of a release from before encryption has no key, and so gets clear text.
func (h Home) Codec() (seal.Codec, error) {
	text, err := os.ReadFile(h.dataKey())
	if errors.Is(err, os.ErrNotExist) {
		return seal.Codec{AllowClear: true}, nil
	}
	keys, parseErr := seal.ParseKeys(string(text))
	if err := errors.Join(err, parseErr); err != nil {
		return seal.Codec{}, fmt.Errorf("read %s: %w", h.dataKey(), err)
	}
	return seal.Codec{Keys: keys}, nil
}

// Converter is the one for the home's server and its commands.
func (h Home) Converter() (converter.DataConverter, error) {
	codec, err := h.Codec()
	return codec.Converter(), err
}

// createKeys keeps those that exist, since clients and histories depend on them. Only the holder of the server's lock may call it.
func (h Home) createKeys() error {
	newDataKey := func() ([]byte, error) { return []byte(seal.NewKey() + "\n"), nil }
	return errors.Join(createIfMissing(h.Key(), newCertificate), createIfMissing(h.dataKey(), newDataKey))
}

func createIfMissing(path string, generate func() ([]byte, error)) error {
	if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	content, err := generate()
	if err != nil {
		return err
	}
	return writeFile(path, content)
}

// newCertificate returns a self-signed certificate and its key, as PEM.
func newCertificate() ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	// It never expires: nothing is gained by that where the key cannot leave the machine, and a rollout could be locked out.
	own := &x509.Certificate{
		Subject: pkix.Name{CommonName: "serin"}, NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC),
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	certificate, certificateErr := x509.CreateCertificate(rand.Reader, own, own, key.Public(), key)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	return append(text, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...), errors.Join(certificateErr, keyErr)
}
