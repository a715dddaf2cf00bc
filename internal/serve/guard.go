package serve

import (
	"crypto/sha256"
	"encoding/json"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// Local guards a server that listens on loopback and asks for no credentials. A web page can still reach such a server,
// by a cross-site request or by pointing its own name at 127.0.0.1, so both are refused.
func Local(next http.Handler) http.Handler {
	return sameSite(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isLoopbackHost(r.Host) {
			refuse(w, http.StatusForbidden, "this server has no credentials, so it answers only to localhost or a loopback address")
			return
		}
		next.ServeHTTP(w, r)
	}))
}

func isLoopbackHost(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}

func sameSite(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isCrossSite(r) {
			refuse(w, http.StatusForbidden, "requests from other web sites are refused")
			return
		}
		next.ServeHTTP(w, r)
	})
}

// isCrossSite covers reads too, which http.CrossOriginProtection does not. Following a link stays possible.
func isCrossSite(r *http.Request) bool {
	switch r.Header.Get("Sec-Fetch-Site") {
	case "same-origin", "none":
		return false
	case "":
		origin := r.Header.Get("Origin")
		parsed, err := url.Parse(origin)
		return origin != "" && (err != nil || !strings.EqualFold(parsed.Host, r.Host))
	default:
		return r.Method != http.MethodGet || r.Header.Get("Sec-Fetch-Dest") != "document"
	}
}

// credentials holds digests, so that the time of a look-up says nothing about a secret.
type credentials map[[sha256.Size]byte]bool

func digest(scheme, secret string) [sha256.Size]byte {
	return sha256.Sum256([]byte(scheme + " " + secret))
}

func (c credentials) admit(r *http.Request) bool {
	if user, password, ok := r.BasicAuth(); ok {
		return c[digest(basic, user+":"+password)]
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.EqualFold(scheme, bearer) && c[digest(bearer, token)]
}

// guard still refuses other sites, because a browser adds a remembered password to their requests too.
func (c credentials) guard(next http.Handler) http.Handler {
	return sameSite(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !c.admit(r) {
			w.Header().Set("WWW-Authenticate", `Basic realm="postern", charset="UTF-8"`)
			refuse(w, http.StatusUnauthorized, "send a valid user and password, or a bearer token")
			return
		}
		next.ServeHTTP(w, r)
	}))
}

// refuse answers in the form that schema registry clients parse, which people can read as well.
func refuse(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(struct { // fails only when the caller has gone
		Code    int    `json:"error_code"`
		Message string `json:"message"`
	}{status, message})
}
