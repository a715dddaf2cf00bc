package registry

import "fmt"

// Confluent's error codes. The first three digits are the HTTP status.
const (
	codeBadRequest        = 400
	codeNoRoute           = 404
	codeIncompatible      = 409
	codeNoSubject         = 40401
	codeNoVersion         = 40402
	codeNoSchema          = 40403
	codeSubjectDeleted    = 40404
	codeSubjectNotDeleted = 40405
	codeVersionDeleted    = 40406
	codeVersionNotDeleted = 40407
	codeNoLevel           = 40408
	codeNoMode            = 40409
	codeBadSchema         = 42201
	codeBadVersion        = 42202
	codeBadLevel          = 42203
	codeBadMode           = 42204
	codeNotPermitted      = 42205
	codeReferenced        = 42206
	codeIDMismatch        = 42207
	codeBadSubject        = 42208
	codeTooLarge          = 42209
	codeBadRuleSet        = 42210
	codeStore             = 50001
	codeTimeout           = 50002
)

type apiError struct {
	Code    int    `json:"error_code"`
	Message string `json:"message"`
}

func refuse(code int, format string, args ...any) *apiError {
	return &apiError{code, fmt.Sprintf(format, args...)}
}

func noSubject(subject string) error { return refuse(codeNoSubject, "Subject %q not found", subject) }

func (e *apiError) Error() string { return e.Message }

func (e *apiError) status() int {
	if e.Code > 999 {
		return e.Code / 100
	}
	return e.Code
}
