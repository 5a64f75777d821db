import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.concurrent.FutureTask;
import java.util.stream.Collectors;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.HBaseTestingUtility;
import org.apache.hadoop.hbase.HRegionLocation;
import org.apache.hadoop.hbase.NamespaceDescriptor;
import org.apache.hadoop.hbase.ServerName;
import org.apache.hadoop.hbase.StartMiniClusterOption;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Durability;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.RegionInfo;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.thrift.ThriftServer;
import org.apache.hadoop.hbase.util.Bytes;

/**
 * HBase's mini cluster on the local file system, with as many region servers as its argument says.
 * It answers each line of its input with one line: see {@link #obey}. Bytes are in hexadecimal.
 */
public class HBaseCluster {
  private static final HexFormat HEX = HexFormat.of();

  private final HBaseTestingUtility hbase = new HBaseTestingUtility();
  private final List<ServerName> servers = new ArrayList<>();
  private final Admin admin;

  public static void main(String[] arguments) {
    PrintStream answers = System.out;
    System.setOut(System.err);
    try {
      HBaseCluster cluster = new HBaseCluster(Integer.parseInt(arguments[0]));
      answers.println(joined(cluster.servers.stream().map(ServerName::getAddress).toList()));
      BufferedReader lines = new BufferedReader(new InputStreamReader(System.in));
      for (String line; (line = lines.readLine()) != null; ) {
        answers.println(cluster.obey(line.split("\t", -1)));
      }
    } catch (Throwable failure) {
      failure.printStackTrace();
    }
    Runtime.getRuntime().halt(0);
  }

  private HBaseCluster(int count) throws Exception {
    Configuration settings = hbase.getConfiguration();
    for (String role : List.of("master", "regionserver")) {
      settings.set("hbase." + role + ".ipc.address", "127.0.0.1");
      settings.setInt("hbase." + role + ".info.port", -1);
    }
    settings.set("hbase.master.hostname", "localhost");
    settings.set("hbase.unsafe.regionserver.hostname", "localhost");
    settings.set("hbase.regionserver.thrift.ipaddress", "127.0.0.1");
    settings.setInt("hbase.thrift.info.port", -1);
    settings.setBoolean("hbase.unsafe.stream.capability.enforce", false);
    settings.set("hbase.wal.provider", "filesystem");
    settings.setInt("hbase.regionserver.handler.count", 16);
    settings.set("hbase.coprocessor.user.region.classes", Throttle.class.getName());
    hbase.startMiniZKCluster();
    hbase.startMiniHBaseCluster(StartMiniClusterOption.builder().numRegionServers(count).build());
    admin = hbase.getAdmin();
    admin.balancerSwitch(false, true);
    servers.addAll(admin.getRegionServers());
  }

  private String obey(String[] words) throws Exception {
    switch (words[0]) {
      case "gateway": // thrift1|thrift2, port or 0, the gateway's own flags
        return startGateway(words[1], Integer.parseInt(words[2]), from(words, 3));
      case "namespace":
        admin.createNamespace(NamespaceDescriptor.create(words[1]).build());
        return "";
      case "throttle": // bytes a second for each server, or 0
        Throttle.reset(Long.parseLong(words[1]));
        return "";
      case "reads":
        return joined(Throttle.reads());
      case "crash": // server
        ServerName server = servers.get(Integer.parseInt(words[1]));
        hbase.getMiniHBaseCluster().killRegionServer(server);
        hbase.getMiniHBaseCluster().waitForRegionServerToStop(server, 60_000);
        return "";
      default:
        return obeyForTable(words[0], TableName.valueOf(words[1]), from(words, 2));
    }
  }

  private String obeyForTable(String verb, TableName table, String[] words) throws Exception {
    switch (verb) {
      case "create" -> create(table, Integer.parseInt(words[0]), from(words, 1)); // copies, keys
      case "load" -> load(table, Path.of(words[0]));
      case "disable" -> admin.disableTable(table);
      case "move" -> { // a key of the region, server
        ServerName server = servers.get(Integer.parseInt(words[1]));
        admin.move(regionOf(table, words[0]).getEncodedNameAsBytes(), server);
      }
      case "split" -> { // key
        byte[] key = HEX.parseHex(words[0]);
        admin.splitRegionAsync(regionOf(table, words[0]).getRegionName(), key).get();
      }
      case "merge" -> { // a key of each region
        byte[][] names = {
          regionOf(table, words[0]).getRegionName(), regionOf(table, words[1]).getRegionName()
        };
        admin.mergeRegionsAsync(names, false).get();
      }
      case "regions" -> {}
      default -> throw new IllegalArgumentException(verb);
    }
    return verb.equals("disable") ? "" : regions(table);
  }

  private String startGateway(String kind, int port, String[] flags) throws Exception {
    InetAddress loopback = InetAddress.getLoopbackAddress();
    try (ServerSocket free = new ServerSocket(port, 0, loopback)) {
      port = free.getLocalPort();
    }
    Configuration settings = new Configuration(hbase.getConfiguration());
    settings.setInt("hbase.regionserver.thrift.port", port);
    ThriftServer gateway =
        kind.equals("thrift1")
            ? new ThriftServer(settings)
            : new org.apache.hadoop.hbase.thrift2.ThriftServer(settings);
    var serving = new FutureTask<>(() -> gateway.run(flags));
    new Thread(serving).start();
    while (!serving.isDone()) {
      try (Socket probe = new Socket(loopback, port)) {
        return "127.0.0.1:" + port;
      } catch (IOException notYet) {
        Thread.sleep(50);
      }
    }
    throw new IOException("the gateway ended with " + serving.get());
  }

  /** Its families are a and b, which keep five versions. */
  private void create(TableName table, int copies, String[] keys) throws IOException {
    TableDescriptorBuilder builder =
        TableDescriptorBuilder.newBuilder(table).setRegionReplication(copies);
    for (String family : List.of("a", "b")) {
      builder.setColumnFamily(
          ColumnFamilyDescriptorBuilder.newBuilder(Bytes.toBytes(family)).setMaxVersions(5).build());
    }
    if (keys.length == 0) {
      admin.createTable(builder.build());
    } else {
      admin.createTable(
          builder.build(), Arrays.stream(keys).map(HEX::parseHex).toArray(byte[][]::new));
    }
  }

  /** Each line of the file is a cell: row, family, qualifier, timestamp and value. */
  private void load(TableName table, Path file) throws IOException {
    try (var writer = hbase.getConnection().getBufferedMutator(table);
        var lines = Files.newBufferedReader(file)) {
      for (String line; (line = lines.readLine()) != null; ) {
        String[] cell = line.split("\t", -1);
        Put put = new Put(HEX.parseHex(cell[0])).setDurability(Durability.SKIP_WAL);
        long time = Long.parseLong(cell[3]);
        writer.mutate(
            put.addColumn(
                HEX.parseHex(cell[1]), HEX.parseHex(cell[2]), time, HEX.parseHex(cell[4])));
      }
    }
    hbase.flush(table);
  }

  private RegionInfo regionOf(TableName table, String key) throws IOException {
    try (var locator = hbase.getConnection().getRegionLocator(table)) {
      return locator.getRegionLocation(HEX.parseHex(key), true).getRegion();
    }
  }

  /** The first key and the server of each region, as KEY@SERVER. */
  private String regions(TableName table) throws IOException {
    try (var locator = hbase.getConnection().getRegionLocator(table)) {
      List<String> regions = new ArrayList<>();
      for (HRegionLocation one : locator.getAllRegionLocations()) {
        if (one.getRegion().getReplicaId() == 0) {
          regions.add(HEX.formatHex(one.getRegion().getStartKey()) + "@" + one.getHostnamePort());
        }
      }
      return joined(regions);
    }
  }

  private static String[] from(String[] words, int first) {
    return Arrays.copyOfRange(words, first, words.length);
  }

  private static String joined(List<?> items) {
    return items.stream().map(String::valueOf).collect(Collectors.joining(" "));
  }
}
