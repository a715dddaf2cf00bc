// Package counter holds the fault test's contract and the event generated from it.
package counter

//go:generate go run ../../../cmd/postern schemas gen . --out .
