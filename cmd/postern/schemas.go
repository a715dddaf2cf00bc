package main

type schemasCmd struct{}
