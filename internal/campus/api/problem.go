package api

import (
	"fmt"
	"net/http"
)

// Problem is a refusal that the caller should see, in the form of RFC 9457.
type Problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
}

// Problemf returns a Problem whose detail names the cause and the remedy.
func Problemf(status int, format string, args ...any) *Problem {
	return &Problem{Title: http.StatusText(status), Status: status, Detail: fmt.Sprintf(format, args...)}
}

// Invalidf returns the Problem of a request that breaks a rule.
func Invalidf(format string, args ...any) error {
	return Problemf(http.StatusBadRequest, format, args...)
}

func (p *Problem) Error() string { return p.Detail }

func (p *Problem) send(w http.ResponseWriter) { write(w, p.Status, "application/problem+json", p) }
