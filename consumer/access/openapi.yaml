openapi: 3.1.0
info:
  title: Campus access
  description: Decides whether a door may open.
  version: "1"
security: [{token: []}]
paths:
  /doors/{roomId}:
    get:
      operationId: decide
      summary: May this room's door open at this time?
      parameters:
        - {name: roomId, in: path, required: true, schema: {type: string, maxLength: 128}}
        - name: at
          in: query
          description: A time with its zone; by default, now.
          schema: {type: string, format: date-time}
      responses:
        "200":
          description: The decision. An unknown room stays closed.
          content: {application/json: {schema: {$ref: "#/components/schemas/Decision"}}}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "503": {$ref: "#/components/responses/Problem"}
  /grants/{reservationId}:
    get:
      operationId: getGrant
      summary: Read a reservation's grant
      parameters:
        - {name: reservationId, in: path, required: true, schema: {type: string, maxLength: 128}}
      responses:
        "200":
          description: The grant.
          content: {application/json: {schema: {$ref: "#/components/schemas/Grant"}}}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
        "503": {$ref: "#/components/responses/Problem"}
  /callbacks:
    post:
      operationId: receiveCallback
      summary: Record that a notice was delivered
      description: An RFC 9421 signature by servicio-avisos stands in for the token. A repeat gets the first answer.
      security: []
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [eventId, reservaId, entregadoEn]
              properties:
                eventId: {type: string}
                reservaId: {type: string}
                entregadoEn: {type: string, format: date-time}
      responses:
        2XX: {description: Recorded.}
        4XX: {description: "Refused, with the reason."}
        5XX: {description: Send it again.}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  responses:
    Problem:
      description: A refusal. Its detail names the cause and the remedy.
      content:
        application/problem+json:
          schema:
            type: object
            required: [title, status, detail]
            properties:
              title: {type: string}
              status: {type: integer}
              detail: {type: string}
  schemas:
    Decision:
      type: object
      required: [roomId, at, open, reservationId]
      properties:
        roomId: {type: string}
        at: {type: string, format: date-time}
        open: {type: boolean}
        reservationId: {type: [string, "null"]}
    Grant:
      type: object
      required: [eventId, reservationId, roomId, start, end, cancelled, noticeDeliveredAt]
      properties:
        eventId: {type: string}
        reservationId: {type: string}
        roomId: {type: string}
        start: {type: string, format: date-time}
        end: {type: string, format: date-time}
        cancelled: {type: boolean}
        noticeDeliveredAt: {type: [string, "null"], format: date-time}
