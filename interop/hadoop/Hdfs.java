import java.io.BufferedReader;
import java.io.File;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.RandomAccessFile;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.FutureTask;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.crypto.key.KeyProvider;
import org.apache.hadoop.fs.FsShell;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.DFSTestUtil;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hdfs.MiniDFSNNTopology;
import org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider;
import org.apache.hadoop.io.IOUtils;
import org.apache.hadoop.minikdc.MiniKdc;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.util.ToolRunner;

/**
 * Hadoop's mini cluster, as a name service with two namenodes, and a datanode on each of 127.0.0.1,
 * 127.0.0.2 and 127.0.0.3. Its arguments are settings, as NAME=VALUE. It writes its configuration to
 * conf/, which must be on its class path, and then obeys one command a line.
 */
public class Hdfs {
  static final String[] HOSTS = {"127.0.0.1", "127.0.0.2", "127.0.0.3"};
  static final String FAILOVER = "dfs.client.failover.proxy.provider.mini";

  static MiniDFSCluster cluster;
  static DistributedFileSystem files;
  static int active = 0;
  static final List<MiniDFSCluster.DataNodeProperties> stopped = new ArrayList<>();

  public static void main(String[] settings) throws Exception {
    PrintStream answers = System.out;
    System.setOut(System.err);
    try {
      start(settings);
      answers.println("ready");
      var commands = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
      for (String line; (line = commands.readLine()) != null; ) {
        try {
          answers.println(obey(line.split("\t")));
        } catch (Exception error) {
          error.printStackTrace();
          answers.println("failed: " + error.toString().lines().findFirst().get());
        }
      }
    } catch (Throwable error) {
      error.printStackTrace();
    }
    Runtime.getRuntime().halt(0);
  }

  static void start(String[] settings) throws Exception {
    org.apache.log4j.Logger.getRootLogger().setLevel(org.apache.log4j.Level.WARN);
    Configuration conf = new HdfsConfiguration();
    for (String setting : settings) {
      conf.set(setting.split("=", 2)[0], setting.split("=", 2)[1]);
    }
    // All datanodes register from 127.0.0.1, so only their names tell them apart.
    conf.set("dfs.client.use.datanode.hostname", "true");
    conf.set("dfs.datanode.use.datanode.hostname", "true");
    // Nobody waits for a stopped datanode, or for the other namenode.
    conf.set("dfs.client.block.write.replace-datanode-on-failure.enable", "false");
    conf.set("dfs.client.failover.sleep.base.millis", "10");
    if (conf.get("hadoop.security.authentication").equals("kerberos")) {
      secure(conf);
    }
    Configuration[] overlays = new Configuration[HOSTS.length];
    for (int node = 0; node < HOSTS.length; node++) {
      overlays[node] = new Configuration(false);
      overlays[node].set("own.host", HOSTS[node]);
      for (String name : List.of("address", "http.address", "https.address", "ipc.address")) {
        overlays[node].set("dfs.datanode." + name, HOSTS[node] + ":0");
      }
    }
    // The mini cluster would override an overlay of this setting.
    conf.set("dfs.datanode.hostname", "${own.host}");
    // A datanode's web server is a client too.
    conf.set(FAILOVER, ConfiguredFailoverProxyProvider.class.getName());
    var service = new MiniDFSNNTopology.NSConf("mini");
    service.addNN(new MiniDFSNNTopology.NNConf("one").setHttpPort(9870));
    service.addNN(new MiniDFSNNTopology.NNConf("two"));
    cluster =
        new MiniDFSCluster.Builder(conf, new File("data").getAbsoluteFile())
            .nnTopology(new MiniDFSNNTopology().addNameservice(service))
            .numDataNodes(HOSTS.length)
            .dataNodeConfOverlays(overlays)
            .checkDataNodeAddrConfig(true)
            .checkDataNodeHostConfig(true)
            .build();
    cluster.transitionToActive(active);
    cluster.waitActive();

    Configuration client = new Configuration(false);
    client.set("fs.defaultFS", "hdfs://mini");
    client.set("dfs.nameservices", "mini");
    client.set("dfs.ha.namenodes.mini", "one,two");
    for (String key : List.of(FAILOVER, "dfs.http.policy", "dfs.client.use.datanode.hostname")) {
      client.set(key, conf.get(key));
    }
    for (int node = 0; node < 2; node++) {
      var namenode = cluster.getNameNode(node);
      boolean isSecure = conf.get("dfs.http.policy").equals("HTTPS_ONLY");
      var web = isSecure ? namenode.getHttpsAddress() : namenode.getHttpAddress();
      String suffix = "-address.mini." + (node == 0 ? "one" : "two");
      client.set("dfs.namenode." + (isSecure ? "https" : "http") + suffix, "127.0.0.1:" + web.getPort());
      client.set("dfs.namenode.rpc" + suffix, "127.0.0.1:" + cluster.getNameNodePort(node));
    }
    save(client, "conf/hdfs-site.xml");
    for (Map.Entry<String, String> setting : client) {
      conf.set(setting.getKey(), setting.getValue());
    }
    files = (DistributedFileSystem) new Path("hdfs://mini/").getFileSystem(conf);
  }

  /** Kerberos, SASL and HTTPS, with the certificate in keys.p12. */
  static void secure(Configuration conf) throws Exception {
    MiniKdc kdc = new MiniKdc(MiniKdc.createConf(), new File("").getAbsoluteFile());
    kdc.start();
    File keytab = new File("keytab").getAbsoluteFile();
    kdc.createPrincipal(keytab, "hdfs/localhost", "HTTP/localhost");
    for (String server : List.of("namenode", "datanode")) {
      conf.set("dfs." + server + ".kerberos.principal", "hdfs/localhost@" + kdc.getRealm());
      conf.set("dfs." + server + ".keytab.file", keytab.getPath());
    }
    conf.set("hadoop.http.authentication.type", "kerberos");
    conf.set("hadoop.http.authentication.kerberos.principal", "HTTP/localhost@" + kdc.getRealm());
    conf.set("hadoop.http.authentication.kerberos.keytab", keytab.getPath());
    conf.set("dfs.web.authentication.kerberos.principal", "HTTP/localhost@" + kdc.getRealm());
    conf.set("dfs.web.authentication.kerberos.keytab", keytab.getPath());
    conf.set("dfs.block.access.token.enable", "true");
    conf.set("dfs.data.transfer.protection", "authentication");
    conf.set("dfs.http.policy", "HTTPS_ONLY");
    conf.set("dfs.namenode.https-address", "127.0.0.1:0");
    Configuration keys = new Configuration(false);
    keys.set("ssl.server.keystore.location", new File("keys.p12").getAbsolutePath());
    keys.set("ssl.server.keystore.type", "pkcs12");
    keys.set("ssl.server.keystore.password", "password");
    save(keys, "conf/ssl-server.xml");
    UserGroupInformation.setConfiguration(conf);
  }

  static void save(Configuration settings, String name) throws Exception {
    try (var out = new FileOutputStream(name)) {
      settings.writeXml(out);
    }
  }

  /** Each thread streams its share of the file, and discards it. */
  static long read(Path path, int threads) throws Exception {
    long size = files.getFileStatus(path).getLen(), total = 0;
    var shares = new ArrayList<FutureTask<Long>>();
    for (int thread = 0; thread < threads; thread++) {
      long start = size * thread / threads, end = size * (thread + 1) / threads;
      shares.add(new FutureTask<>(() -> read(path, start, end)));
      new Thread(shares.get(thread)).start();
    }
    for (var share : shares) {
      total += share.get();
    }
    return total;
  }

  static long read(Path path, long start, long end) throws Exception {
    byte[] buffer = new byte[1 << 16];
    try (var in = files.open(path)) {
      in.seek(start);
      while (in.getPos() < end) {
        in.readFully(buffer, 0, (int) Math.min(buffer.length, end - in.getPos()));
      }
      return in.getPos() - start;
    }
  }

  static String obey(String[] words) throws Exception {
    switch (words[0]) {
      case "put" -> { // LOCAL PATH COPIES BLOCK_BYTES
        short copies = Short.parseShort(words[3]);
        var out = files.create(new Path(words[2]), true, 65536, copies, Long.parseLong(words[4]));
        IOUtils.copyBytes(new FileInputStream(words[1]), out, 65536, true);
      }
      case "get" -> files.copyToLocalFile(false, new Path(words[1]), new Path(words[2]), true);
      case "read" -> { // PATH THREADS
        return String.valueOf(read(new Path(words[1]), Integer.parseInt(words[2])));
      }
      case "describe" -> {
        var status = files.getFileStatus(new Path(words[1]));
        return String.format(
            "%s %s %d %d",
            status.getPermission(), status.getOwner(), status.getReplication(), status.getBlockSize());
      }
      case "fs" -> {
        String[] arguments = java.util.Arrays.copyOfRange(words, 1, words.length);
        int status = ToolRunner.run(new FsShell(files.getConf()), arguments);
        return status == 0 ? "done" : "failed: " + status;
      }
      case "leave-open" -> { // PATH TEXT
        var out = files.create(new Path(words[1]));
        out.writeBytes(words[2]);
        out.hflush();
      }
      case "erasure-code" -> {
        files.enableErasureCodingPolicy("XOR-2-1-1024k");
        files.setErasureCodingPolicy(new Path(words[1]), "XOR-2-1-1024k");
      }
      case "encrypt" -> {
        var keys = cluster.getNamesystem(active).getProvider();
        keys.createKey("key", KeyProvider.options(files.getConf()));
        keys.flush();
        files.getClient().setKeyProvider(keys);
        files.createEncryptionZone(new Path(words[1]), "key");
      }
      case "quota" -> files.setQuota(new Path(words[1]), Long.MAX_VALUE, Long.parseLong(words[2]));
      case "token" -> {
        return files.getDelegationToken("hdfs").encodeToUrlString();
      }
      case "damage" -> { // PATH COPIES
        var block = DFSTestUtil.getFirstBlock(files, new Path(words[1]));
        for (int node = 0; node < Integer.parseInt(words[2]); node++) {
          try (var copy = new RandomAccessFile(cluster.getBlockFile(node, block), "rw")) {
            copy.writeBytes("damage");
          }
        }
      }
      case "stop-datanode" -> {
        var nodes = cluster.getDataNodes();
        for (int node = nodes.size() - 1; node >= 0; node--) {
          if (nodes.get(node).getDatanodeHostname().equals(words[1])) {
            stopped.add(cluster.stopDataNode(node));
          }
        }
      }
      case "restart-datanodes" -> {
        for (var node : stopped) {
          cluster.restartDataNode(node, true);
        }
        stopped.clear();
        cluster.waitActive();
        cluster.triggerBlockReports();
      }
      case "fail-over" -> {
        cluster.transitionToStandby(active);
        cluster.transitionToActive(active = 1 - active);
      }
      default -> throw new IllegalArgumentException(words[0]);
    }
    return "done";
  }
}
