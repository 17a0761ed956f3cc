-- Wireshark dissectors for firstflight's captures: MinimaLT, McTiny, TurboTLS and uCOBS.
--
--   tshark -X lua_script:firstflight.lua -r minimalt.pcapng
--
-- They show what an eavesdropper can read. `firstflight trace` shows what MinimaLT's boxes hold.
-- McTiny's rows, columns and batches count from 1, as in its paper. A stream to TurboTLS's port with
-- no marker is read as TLS; one that joins a handshake from UDP stays encrypted. The script also
-- keeps Wireshark from guessing at plain TCP, tcpcrypt and background flows, and sets
-- tcp.reassemble_out_of_order, which TLS needs under loss.
--
-- It was tested with Wireshark 4.0. As root, that ignores -X if its init.lua turns
-- run_user_scripts_when_superuser off. Where a path both repeats and reorders QUIC's handshake, it
-- can call a good certificate malformed.

local udp_ports = DissectorTable.get("udp.port")
local tcp_ports = DissectorTable.get("tcp.port")

-- A protocol whose `read(bytes, tree, pinfo)` fills its tree and returns the Info column. It
-- returns nothing for what is not a packet of its own, which is then marked malformed.
local function protocol(name, title, fields, read)
    local proto = Proto(name, title)
    local malformed = ProtoExpert.new(
        name .. ".malformed", "Not a packet of " .. title,
        expert.group.MALFORMED, expert.severity.ERROR
    )
    proto.fields = fields
    proto.experts = { malformed }
    function proto.dissector(bytes, pinfo, root)
        local tree = root:add(proto, bytes())
        pinfo.cols.protocol = title
        local info = read(bytes, tree, pinfo)
        pinfo.cols.info = info or "Malformed"
        if not info then
            tree:add_proto_expert_info(malformed)
        end
        return bytes:len()
    end
    return proto
end

-- A function that adds one field after another to the tree, and returns each one's range.
local function cursor(bytes, tree, at)
    return function(field, size)
        local range = bytes(at, size or bytes:len() - at)
        tree:add(field, range)
        at = at + range:len()
        return range
    end
end

-- MinimaLT (§4, Table 1): a clear header, then a box.
do
    local CLEAR, KEY, PUZZLE, TAG, RELIABILITY = 16, 32, 148, 16, 8
    local PORT, DIRECTORY_PORT = 4434, 4435
    local f = {
        has_key = ProtoField.bool("minimalt.has_key", "Has a public key", 8, nil, 0x80),
        has_puzzle = ProtoField.bool("minimalt.has_puzzle", "Has a puzzle or solution", 8, nil, 0x40),
        tid = ProtoField.uint64("minimalt.tid", "Tunnel ID", base.HEX),
        nonce = ProtoField.uint64("minimalt.nonce", "Nonce"),
        public_key = ProtoField.bytes("minimalt.public_key", "Ephemeral public key"),
        puzzle = ProtoField.bytes("minimalt.puzzle", "Puzzle"),
        difficulty = ProtoField.uint32("minimalt.difficulty", "Difficulty in bits"),
        solution = ProtoField.bytes("minimalt.solution", "Solution"),
        checksum = ProtoField.bytes("minimalt.checksum", "Checksum"),
        ciphertext = ProtoField.bytes("minimalt.ciphertext", "Ciphertext"),
    }

    local minimalt = protocol("minimalt", "MinimaLT", f, function(bytes, tree, pinfo)
        if bytes:len() < CLEAR then return end
        local has_key, has_puzzle = bytes(0, 1):bitfield(0) == 1, bytes(0, 1):bitfield(1) == 1
        local header = CLEAR + (has_key and KEY or 0) + (has_puzzle and PUZZLE or 0)
        local poses = has_puzzle and not has_key
        local rpcs = bytes:len() - header - TAG - RELIABILITY
        if poses and bytes:len() ~= header or not poses and rpcs < 0 then return end

        local tid = UInt64.new(bytes(4, 4):uint(), bytes(0, 4):bitfield(2, 30))
        tree:add(f.has_key, bytes(0, 1))
        tree:add(f.has_puzzle, bytes(0, 1))
        tree:add(f.tid, bytes(0, 8), tid)
        local take = cursor(bytes, tree, 8)
        take(f.nonce, 8)
        local what
        if poses then
            take(f.puzzle, PUZZLE - 4)
            what = ("Puzzle: %d bits"):format(take(f.difficulty, 4):uint())
        else
            if has_key then take(f.public_key, KEY) end
            if has_puzzle then take(f.solution, PUZZLE) end
            take(f.checksum, TAG)
            take(f.ciphertext)
            what = has_puzzle and "First packet, with a solution"
                or has_key and "First packet or rekey" -- §7.4: no field tells the two apart
                or rpcs > 0 and ("RPCs (%d bytes)"):format(rpcs)
                or "Acknowledgment"
        end
        local directory = pinfo.match_uint == DIRECTORY_PORT and ", directory" or ""
        return ("%s%s, tunnel %s"):format(what, directory, tid:tohex())
    end)
    udp_ports:add(PORT, minimalt)
    udp_ports:add(DIRECTORY_PORT, minimalt)
end

-- McTiny (§6.2): a box, a query's cookie, and a nonce whose last two bytes name the step.
do
    local TAG, NONCE, KEY_HASH, CIPHERTEXT, C0, CZ_AND_M = 16, 24, 32, 226, 81, 71
    local PHASES = {
        [0] = "initiation", "partial encryption", "combination", "decapsulation", "session",
    }
    local f = {
        reply = ProtoField.bool("mctiny.reply", "Is a reply"),
        phase = ProtoField.uint8("mctiny.phase", "Phase", base.DEC, PHASES),
        row = ProtoField.uint8("mctiny.row", "Row of the key's block"),
        column = ProtoField.uint8("mctiny.column", "Column of the key's block"),
        batch = ProtoField.uint8("mctiny.batch", "Batch"),
        block = ProtoField.uint32("mctiny.block", "Block of the response"),
        box = ProtoField.bytes("mctiny.box", "Box"),
        key_hash = ProtoField.bytes("mctiny.key_hash", "Hash of the server's key"),
        ciphertext = ProtoField.bytes("mctiny.ciphertext", "McEliece ciphertext"),
        cookie = ProtoField.bytes("mctiny.cookie", "Cookie"),
        nonce = ProtoField.bytes("mctiny.nonce", "Nonce"),
    }

    local function phase_of(row, second)
        if second == 255 then return ({ [126] = 4, [127] = 3 })[row] end
        if second == 96 then return 2 end
        if second >= 64 and second < 96 then return 1 end
        if row == 0 and second == 0 then return 0 end
    end

    udp_ports:add(6960, protocol("mctiny", "McTiny", f, function(bytes, tree)
        local size = bytes:len()
        if size < TAG + NONCE then return end
        local first, second = bytes(size - 2, 1), bytes(size - 1, 1)
        local row, is_reply = first:bitfield(0, 7), first:bitfield(7) == 1
        local phase = phase_of(row, second:uint())
        local cookie = is_reply and 0 or ({ [0] = KEY_HASH + CIPHERTEXT, [4] = CZ_AND_M })[phase] or C0
        if not phase or size < TAG + cookie + NONCE then return end

        tree:add(f.reply, first, is_reply)
        tree:add(f.phase, bytes(size - 2, 2), phase)
        local what = PHASES[phase]
        if phase == 1 then -- the paper counts from 1
            tree:add(f.row, first, row + 1)
            tree:add(f.column, second, second:uint() - 63)
            what = ("block (%d, %d)"):format(row + 1, second:uint() - 63)
        elseif phase == 2 then
            tree:add(f.batch, first, row + 1)
            what = ("batch %d"):format(row + 1)
        elseif phase == 4 then
            tree:add(f.block, bytes(size - 6, 4))
            what = ("block %d"):format(bytes(size - 6, 4):uint())
        end
        local take = cursor(bytes, tree, 0)
        take(f.box, size - cookie - NONCE)
        if not is_reply and phase == 0 then
            take(f.key_hash, KEY_HASH)
            take(f.ciphertext, CIPHERTEXT)
        elseif not is_reply then
            take(f.cookie, cookie)
        end
        take(f.nonce)
        local stage = phase == 4 and "Session" or "Phase " .. phase
        return ("%s %s: %s"):format(stage, is_reply and "reply" or "query", what)
    end))
end

-- TurboTLS (§3): fragments of TLS's first flights on UDP, and the TCP stream that joins them.
do
    local PORT, ID, HEADER = 4433, 12, 20
    local f = {
        connection_id = ProtoField.bytes("turbotls.connection_id", "Connection ID"),
        total = ProtoField.uint32("turbotls.total", "Length of the flight"),
        offset = ProtoField.uint32("turbotls.offset", "Offset"),
        pad = ProtoField.bool("turbotls.pad", "Is a pad request"),
        data = ProtoField.bytes("turbotls.data", "Bytes of the flight"),
        padding = ProtoField.bytes("turbotls.padding", "Padding"),
    }

    udp_ports:add(PORT, protocol("turbotls", "TurboTLS", f, function(bytes, tree, pinfo)
        if bytes:len() < HEADER then return end
        local take = cursor(bytes, tree, 0)
        take(f.connection_id, ID)
        local total, offset = take(f.total, 4):uint(), take(f.offset, 4):uint()
        local size = math.min(math.max(total - offset, 0), bytes:len() - HEADER)
        tree:add(f.pad, bytes(ID, 8), offset >= total)
        if size > 0 then take(f.data, size) end
        if HEADER + size < bytes:len() then take(f.padding) end
        if offset >= total then return "Pad request" end
        local sender = pinfo.dst_port == PORT and "Client" or "Server"
        return ("%s's flight, bytes %d-%d of %d"):format(sender, offset, offset + size, total)
    end))

    local JOIN, REFUSAL, FALL_BACK = 0xF7, 0xF8, 0xF9
    local MARKERS = { [JOIN] = "Join", [REFUSAL] = "Refusal", [FALL_BACK] = "Fallback" }
    local g = {
        marker = ProtoField.uint8("turbotls_tcp.marker", "Marker", base.HEX, MARKERS),
        connection_id = ProtoField.bytes("turbotls_tcp.connection_id", "Connection ID"),
        records = ProtoField.bytes("turbotls_tcp.records", "TLS records"),
    }
    local stream_number = Field.new("tcp.stream")
    local firsts = {} -- by stream: the frame with the client's first bytes, and their marker

    local joined = protocol("turbotls_tcp", "TurboTLS on TCP", g, function(bytes, tree, pinfo)
        local take = cursor(bytes, tree, 0)
        if pinfo.src_port == PORT and bytes:raw() == string.char(REFUSAL) then
            return MARKERS[take(g.marker):uint()]
        end
        if pinfo.number == firsts[stream_number().value].frame and bytes:len() > ID then
            local marker = MARKERS[take(g.marker, 1):uint()]
            take(g.connection_id, ID)
            if bytes:len() > 1 + ID then take(g.records) end
            return marker
        end
        return ("TLS records (%d bytes)"):format(take(g.records):len())
    end)

    -- A stream without a marker is plain TLS, from a fallback or the two-stage variant.
    local tls, port = Dissector.get("tls"), Proto("turbotls_port", "TurboTLS or TLS")
    function port.init() firsts = {} end
    function port.dissector(bytes, pinfo, root)
        local stream = stream_number().value
        firsts[stream] = firsts[stream] or {
            frame = pinfo.number,
            marker = pinfo.dst_port == PORT and MARKERS[bytes(0, 1):uint()],
        }
        if firsts[stream].marker then return joined.dissector:call(bytes, pinfo, root) end
        if pinfo.can_desegment > 0 then -- each call takes one off, and TLS must reassemble
            pinfo.can_desegment = pinfo.can_desegment + 1
        end
        tls:call(bytes, pinfo, root)
        return bytes:len()
    end
    tcp_ports:add(PORT, port)
end

-- Minion's uCOBS (§5): datagrams between zeros. Each segment is read alone, as it can be by uTCP.
do
    local f = {
        record = ProtoField.bytes("ucobs.record", "Record"),
        length = ProtoField.uint32("ucobs.length", "Length of the datagram"),
        datagram = ProtoField.bytes("ucobs.datagram", "Datagram"),
        part = ProtoField.bytes("ucobs.part", "Part of a record that spans segments"),
    }

    local function unstuff(encoded)
        local blocks, at = {}, 1
        while at <= #encoded do
            local code = encoded:byte(at)
            blocks[#blocks + 1] = encoded:sub(at + 1, at + code - 1)
            at = at + code
            if code < 255 and at <= #encoded then blocks[#blocks + 1] = "\0" end
        end
        return at == #encoded + 1 and table.concat(blocks)
    end

    tcp_ports:add(9254, protocol("ucobs", "uCOBS", f, function(bytes, tree)
        local text, at, names = bytes:raw(), 0, {}
        local function part(size)
            if size > 0 then
                tree:add(f.part, bytes(at, size))
                names[#names + 1] = ("part(%d)"):format(size)
            end
        end
        for start, encoded in text:gmatch("()\0([^\0]+)\0") do
            local datagram = unstuff(encoded)
            if not datagram then return end
            part(start - 1 - at)
            local range = bytes(start - 1, #encoded + 2)
            local record = tree:add(f.record, range)
            record:add(f.length, range, #datagram)
            record:add(f.datagram, ByteArray.new(datagram, true):tvb("uCOBS datagram")())
            names[#names + 1] = ("datagram(%d)"):format(#datagram)
            at = start - 1 + range:len()
        end
        part(#text - at)
        return table.concat(names, ", ")
    end))
end

-- These carry an application's bytes, or tcpcrypt's ciphertext. On a port that has no dissector
-- Wireshark tries that of the client's port, and then guesses.
do
    local data = Dissector.get("data")
    local PLAIN_TCP, TCPCRYPT, TCPCRYPT_RFC, PLAIN_UDP, UDP_FLOWS = 9100, 9169, 9548, 5004, 20000
    for _, port in ipairs({ PLAIN_TCP, TCPCRYPT, TCPCRYPT_RFC }) do tcp_ports:add(port, data) end
    for _, port in ipairs({ PLAIN_UDP, UDP_FLOWS }) do udp_ports:add(port, data) end
end

-- Wireshark knows QUIC only by its handshake, which a flow may have had before the capture began.
udp_ports:add(443, Dissector.get("quic"))

-- Without this Wireshark stops decrypting TLS at the first lost segment, and may call a
-- retransmission malformed.
set_preference("tcp.reassemble_out_of_order", true)
